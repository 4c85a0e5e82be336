import { render } from "preact";
import { listenForKeys } from "./keys.js";
import { App } from "./screens/app.js";

listenForKeys();
render(<App />, document.body);
