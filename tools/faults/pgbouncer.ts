import { run, tryRun } from "../run.ts";
import { sandbox } from "../servers/sandbox.ts";
import { type Settings, urlWith } from "../servers/settings.ts";
import { until } from "../until.ts";

/** PgBouncer in transaction mode, for every database of one server. */
export interface PgBouncer extends AsyncDisposable {
  /** The target's URL, with the pooler's port. */
  readonly url: string;
  readonly port: number;
  /** Whether named prepared statements work. If not, clients need `prepare: false`. */
  readonly preparedStatements: boolean;
}

const installed = await findPgBouncer();

/** Whether `startPgBouncer` can work here. `PG_BOUNCER` names a program that is not on the path. */
export const hasPgBouncer: boolean = installed !== undefined;

/** Whether that PgBouncer can track prepared statements, as 1.21 and later do. */
export const pgBouncerPrepares: boolean = installed?.prepares ?? false;

/** Starts a pooler. `settings` are lines of its `[pgbouncer]` section. */
export async function startPgBouncer(
  target: { url: string },
  settings: Settings = {},
): Promise<PgBouncer> {
  if (!installed) throw new Error("This needs pgbouncer. Install it, or set PG_BOUNCER.");
  const { port, username, password } = new URL(target.url);
  // SIGQUIT is the immediate shutdown in every version.
  const box = await sandbox(`kill -QUIT "$(cat pid)"`);
  try {
    const all: Settings = {
      pool_mode: "transaction",
      max_client_conn: 500,
      ...(installed.prepares && { max_prepared_statements: 200 }),
      ...settings,
      listen_addr: "127.0.0.1",
      listen_port: box.port,
      unix_socket_dir: "",
      auth_type: "scram-sha-256",
      auth_file: await box.write("users", `"${username}" "${password}"\n`),
      pidfile: `${box.folder}/pid`,
      logfile: `${box.folder}/log`,
    };
    const lines = Object.entries(all).map(([name, value]) => `${name} = ${value}\n`).join("");
    const ini = `[databases]\n* = host=127.0.0.1 port=${port}\n[pgbouncer]\n${lines}`;
    await box.run(installed.program, ["--daemon", await box.write("pgbouncer.ini", ini)]);
    // The daemon creates its log after the fork.
    const log = () => Deno.readTextFile(`${box.folder}/log`).catch(() => "");
    await until(async () => (await log()).includes("process up"), "PgBouncer to start");
    return {
      url: urlWith(target.url, { port: box.port }),
      port: box.port,
      preparedStatements: Number(all.max_prepared_statements ?? 0) > 0,
      [Symbol.asyncDispose]: box[Symbol.asyncDispose],
    };
  } catch (error) {
    await box[Symbol.asyncDispose]();
    throw error;
  }
}

async function findPgBouncer(): Promise<{ program: string; prepares: boolean } | undefined> {
  const chosen = Deno.env.get("PG_BOUNCER");
  // Debian's is in /usr/sbin, which is not on an ordinary user's path.
  for (const program of chosen ? [chosen] : ["pgbouncer", "/usr/sbin/pgbouncer"]) {
    const version = (await (chosen ? run : tryRun)(program, ["--version"]))?.match(/(\d+)\.(\d+)/);
    if (version) return { program, prepares: Number(version[1]) > 1 || Number(version[2]) >= 21 };
  }
}
