/** Server settings by name, as in `postgresql.conf`. */
export type Settings = Record<string, string | number | boolean>;

/** Room for parallel tests. Durability keeps PostgreSQL's defaults. */
export const defaultSettings: Settings = {
  max_connections: 300,
  max_prepared_transactions: 20,
  wal_level: "logical",
};

/** One for all servers of this process, so that a proxy can move a client from one to another. */
export const password: string = crypto.randomUUID();

/** The superuser's URL for the server on a loopback port. */
export function serverUrl(port: number): string {
  return `postgres://postgres:${password}@127.0.0.1:${port}/postgres`;
}

/** The same URL with another port or database. */
export function urlWith(url: string, change: { port?: number; database?: string }): string {
  const changed = new URL(url);
  if (change.port !== undefined) changed.port = String(change.port);
  if (change.database !== undefined) changed.pathname = `/${change.database}`;
  return changed.href;
}
