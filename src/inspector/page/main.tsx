import { render } from "preact";
import { ignoreSecondClicks } from "./clicks.js";
import { listenForKeys } from "./keys.js";
import { App } from "./screens/app.js";
import { restoreTheme } from "./screens/preferences.js";

restoreTheme();
listenForKeys();
ignoreSecondClicks();
render(<App />, document.body);
