// Takes a safeguard out of the throwaway databases, to show that the checker notices.
import type postgres from "postgres";
import type { Violation } from "./checker.ts";
import type { Servers } from "./inspect.ts";

/** One safeguard's removal. */
export interface Sabotage {
  remove(servers: Servers): Promise<void>;
  /** The only faults to inject: those that it guards against. */
  readonly faults: readonly string[];
  /** Runs no supervisor, which would by itself stop a runner that has been replaced. */
  readonly unsupervised?: boolean;
  /** What the checker must find. A run that merely ends early gives no effect out of turn. */
  readonly shows: readonly Violation["kind"][];
}

export const sabotages: Readonly<Record<string, Sabotage>> = {
  // Readers go up to the highest committed position, whatever may still commit below it.
  horizon: {
    remove: ({ source }) =>
      replaceBody(source.sql, "horizon", (body) => edit(body, "announced < head", "false")),
    faults: ["SIGSTOP, writer"],
    shows: ["order", "delivery"],
  },
  // A runner that has been replaced is never told, and commits from the progress that it remembers.
  fence: {
    async remove({ destination: { sql } }) {
      await replaceBody(sql, "open_fence", () => "begin return pg_current_xact_id(); end");
      await replaceBody(
        sql,
        "keep_leadership",
        (body) => edit(body, "return found", "return true"),
      );
      await replaceBody(
        sql,
        "close_fence",
        (body) => edit(body, "p.position = at_position", "true"),
      );
    },
    faults: ["SIGSTOP, runner"],
    unsupervised: true,
    shows: ["order"],
  },
};

async function replaceBody(
  sql: postgres.Sql,
  name: string,
  change: (body: string) => string,
): Promise<void> {
  const [{ definition, body }] = await sql`
    select pg_get_functiondef(oid) as definition, prosrc as body from pg_proc
    where oid = ${`tidemark.${name}`}::text::regproc`;
  await sql.unsafe(edit(definition, body, change(body)));
}

function edit(text: string, from: string, to: string): string {
  if (text.includes(from)) return text.replaceAll(from, () => to);
  throw new Error(`The sabotage is out of date: it cannot find "${from}".`);
}
