import { beforeEach } from "vitest";
import { needsRoot } from "../support/needs.js";

beforeEach(needsRoot);
