// What tests and the torture run break things with. All of it is on loopback and disposable.
export {
  type Backup,
  hasLocalServers,
  type LocalServer,
  startServer,
} from "../servers/local_server.ts";
export { urlWith } from "../servers/settings.ts";
export { hasPgBouncer, type PgBouncer, pgBouncerPrepares, startPgBouncer } from "./pgbouncer.ts";
export { type FaultProxy, startProxy } from "./proxy.ts";
export { hasNode, type Script, spawnScript } from "./spawn_script.ts";
