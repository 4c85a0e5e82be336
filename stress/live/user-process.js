/** The far end of `playAsUser`. */
import { play } from "./round.js";

const results = await play({ ...JSON.parse(process.argv[2]), log: (line) => process.send({ line }) });
process.send({ results }, () => process.disconnect());
