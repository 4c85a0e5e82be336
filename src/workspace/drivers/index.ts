import type { DriverName } from "../../api/workspaces.js";
import { directoryDriver } from "./directory.js";
import type { Driver } from "./driver.js";
import { overlayDriver } from "./overlay/driver.js";

const DRIVERS: Record<DriverName, Driver> = { directory: directoryDriver, overlay: overlayDriver };

export const DRIVER_NAMES = Object.keys(DRIVERS);

export function driverOf({ driver }: { driver: DriverName }): Driver {
  return DRIVERS[driver];
}
