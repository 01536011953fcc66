/**
 * OpenTelemetry spans and metrics for the store, the runner and the bus.
 *
 * @module
 */

export { openTelemetry, type OpenTelemetryOptions } from "./open_telemetry.ts";
