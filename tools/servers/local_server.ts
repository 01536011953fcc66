import postgres from "postgres";
import { until } from "../until.ts";
import { installedBinaries } from "./binaries.ts";
import { type Sandbox, sandbox } from "./sandbox.ts";
import { defaultSettings, password, serverUrl, type Settings, urlWith } from "./settings.ts";

/** A PostgreSQL server of our own. Disposal stops it and removes its files. */
export interface LocalServer extends AsyncDisposable {
  /** The superuser's URL for the `postgres` database. It outlasts restarts and restores. */
  readonly url: string;
  readonly port: number;
  /** The folder of PostgreSQL's programs. */
  readonly bin: string;
  /** Starts the stopped server, and resolves when it accepts connections. */
  start(): Promise<void>;
  /** A clean shutdown that ends every session. */
  stop(): Promise<void>;
  /** An immediate shutdown: no checkpoint, and unwritten WAL is lost. `start` recovers. */
  crash(): Promise<void>;
  restart(): Promise<void>;
  /** Takes a base backup of the running server. It is removed with the server. */
  backup(): Promise<Backup>;
  /** Replaces all data with a backup's, and starts again on the same port. */
  restore(backup: Backup): Promise<void>;
  /** Starts a standby and resolves once it streams. Commits wait for a synchronous one. */
  standby(options?: { synchronous?: boolean }): Promise<LocalServer>;
  /** Turns this standby into a primary. */
  promote(): Promise<void>;
  /** `pg_dump` of one database, restored under its name on `target`. Gives the copy's URL. */
  dumpInto(target: { url: string }, database?: string): Promise<string>;
  /** The server's log so far. */
  log(): Promise<string>;
}

/** A copy of a server's files. */
export interface Backup {
  readonly folder: string;
}

export interface ServerOptions {
  settings?: Settings;
  /** The folder of PostgreSQL's programs. Default: the installed ones. */
  bin?: string;
  /** Start from this backup instead of empty. */
  from?: Backup;
}

/** Whether `startServer` can work here. It cannot where PostgreSQL only runs in a container. */
export const hasLocalServers: boolean = await installedBinaries().then(Boolean, () => false);

/** Starts a server from local binaries, on loopback, with durable settings. */
export async function startServer(options: ServerOptions = {}): Promise<LocalServer> {
  const bin = options.bin ?? await installedBinaries();
  if (!bin) throw new Error("This needs PostgreSQL's programs. Install them, or set PG_BIN.");
  return await launch(bin, options.settings ?? {}, async (box) => {
    if (options.from) return await box.run("cp", ["-Rp", options.from.folder, "data"]);
    await box.run(`${bin}/initdb`, [
      ...["--pgdata=data", "--encoding=UTF8", "--locale=C", "--no-sync", "--username=postgres"],
      ...["--auth=scram-sha-256", `--pwfile=${await box.write("password", password)}`],
    ]);
  });
}

async function launch(
  bin: string,
  settings: Settings,
  fillData: (box: Sandbox) => Promise<unknown>,
): Promise<LocalServer> {
  const box = await sandbox(`"$1" stop -D data -m immediate`, [`${bin}/pg_ctl`]);
  try {
    await fillData(box);
    const server = control(bin, settings, box);
    await server.start();
    return server;
  } catch (error) {
    await box[Symbol.asyncDispose]();
    throw error;
  }
}

function control(bin: string, settings: Settings, box: Sandbox): LocalServer {
  const url = serverUrl(box.port);
  const address = { listen_addresses: "127.0.0.1", port: box.port, unix_socket_directories: "" };
  const pgCtl = async (...args: string[]) => {
    await box.run(`${bin}/pg_ctl`, [...args, "-D", "data", "--wait", "--timeout=300"]);
  };
  const baseBackup = (into: Sandbox, folder: string) =>
    into.run(`${bin}/pg_basebackup`, ["-d", url, "-D", folder, "-c", "fast", "--no-sync"]);

  const server: LocalServer = {
    url,
    port: box.port,
    bin,
    async start() {
      await box.write(
        "data/postgresql.conf",
        conf({ ...defaultSettings, ...settings, ...address }),
      );
      await pgCtl("start", "--log=log").catch(async (cause) => {
        throw new Error(`PostgreSQL did not start:\n${await server.log()}`, { cause });
      });
    },
    stop: () => pgCtl("stop", "--mode=fast"),
    crash: () => pgCtl("stop", "--mode=immediate"),
    restart: () => server.stop().then(server.start),
    async backup() {
      const folder = `${box.folder}/backup-${crypto.randomUUID()}`;
      await baseBackup(box, folder);
      return { folder };
    },
    async restore(backup) {
      if (await pgCtl("status").then(() => true, () => false)) await server.crash();
      await Deno.remove(`${box.folder}/data`, { recursive: true });
      await box.run("cp", ["-Rp", backup.folder, "data"]);
      await server.start();
    },
    async standby({ synchronous = false } = {}) {
      const name = `standby_${crypto.randomUUID().slice(0, 8)}`;
      const standby = await launch(bin, { ...settings, cluster_name: name }, async (into) => {
        await baseBackup(into, "data");
        // Written afresh: a copy of the primary's would make it wait for a standby once promoted.
        const primary_conninfo =
          `host=127.0.0.1 port=${box.port} user=postgres password=${password}`;
        await into.write("data/postgresql.auto.conf", conf({ primary_conninfo }));
        await into.write("data/standby.signal", "");
      });
      await awaitStreaming(url, name, synchronous).catch(async (error) => {
        await standby[Symbol.asyncDispose]();
        throw error;
      });
      return standby;
    },
    promote: () => pgCtl("promote"),
    async dumpInto(target, database = "postgres") {
      const dump = `dump-${crypto.randomUUID()}`;
      await box.run(`${bin}/pg_dump`, ["-Fc", "-f", dump, urlWith(url, { database })]);
      const create = database === "postgres" ? [] : ["--create"];
      const into = urlWith(target.url, { database: "postgres" });
      await box.run(`${bin}/pg_restore`, ["--exit-on-error", ...create, "-d", into, dump]);
      return urlWith(target.url, { database });
    },
    log: () => Deno.readTextFile(`${box.folder}/log`).catch(() => ""),
    [Symbol.asyncDispose]: box[Symbol.asyncDispose],
  };
  return server;
}

async function awaitStreaming(primary: string, name: string, synchronous: boolean): Promise<void> {
  const sql = postgres(primary, { max: 1 });
  try {
    if (synchronous) {
      await sql.unsafe(`alter system set synchronous_standby_names = '${name}'`);
      await sql`select pg_reload_conf()`;
    }
    await until(async () => {
      const [row] = await sql`
        select sync_state from pg_stat_replication
        where application_name = ${name} and state = 'streaming'`;
      return row?.sync_state === (synchronous ? "sync" : "async");
    }, "the standby to stream");
  } finally {
    await sql.end();
  }
}

function conf(settings: Settings): string {
  return Object.entries(settings)
    .map(([name, value]) => `${name} = '${String(value).replace(/['\\]/g, "$&$&")}'\n`)
    .join("");
}
