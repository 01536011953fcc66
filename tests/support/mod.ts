export { until } from "../../tools/until.ts";
export { barrier, type Gate, gate } from "./gate.ts";
export { sharedServerUrl, type TestDatabase, testDatabase } from "./test_database.ts";
export { unwrap, unwrapErr } from "./unwrap.ts";
