// Reads what the run has left in the servers and journals, with plain SQL and none of Tidemark.
import { existsSync } from "node:fs";
import type postgres from "postgres";
import {
  checkActions,
  checkAppends,
  checkDeliveries,
  checkEffects,
  type Logged,
  type Violation,
} from "./checker.ts";
import { models, subscriptions, type Tally } from "./models.ts";
import type { Receipt } from "./protocol.ts";

/** The two servers. */
export interface Servers {
  readonly source: { readonly sql: postgres.Sql };
  readonly destination: { readonly sql: postgres.Sql };
}

/** Looks for effects out of turn while the run goes on, before a rebuild can mend them. */
export async function audit({ destination: { sql } }: Servers): Promise<Violation[]> {
  const found: Violation[] = [];
  for (const { name } of models) {
    for (
      const { stream } of await sql`select stream from ${sql(name)} where misplaced > 0 limit 1`
    ) {
      found.push({ kind: "order", message: `In ${name}, ${stream} had an effect out of turn.` });
    }
  }
  return found;
}

/** How many positions each lane and subscription that has not reached the last event is behind. */
export async function lagging({ source, destination }: Servers): Promise<string[]> {
  const [{ head }] = await source.sql`select max(position) as head from tidemark.events`;
  const rows = [
    ...await source.sql`select name, position from tidemark.subscriptions`,
    ...await destination.sql`select projector as name, min(position) as position
      from tidemark.progress group by projector`,
  ];
  return [...models.map(({ name }) => name), ...Object.keys(subscriptions)].flatMap((name) => {
    const behind = Number(head) - Number(rows.find((row) => row.name === name)?.position ?? 0);
    return behind === 0 ? [] : [`${name} by ${behind}`];
  });
}

/** What the checker went through, and found. */
export interface Findings {
  readonly violations: Violation[];
  readonly counts: Record<string, number>;
}

/** Checks everything, once the writers have stopped and the consumers have caught up. */
export async function inspect(
  { source, destination: { sql } }: Servers,
  folder: string,
  receipts: readonly Receipt[],
): Promise<Findings> {
  const log = await source.sql<Logged[]>`
    select e.position::int, id, stream, version::int, d.append, d.size, d.amount
    from tidemark.events e, json_to_record(data) d (append text, size int, amount int)
    order by e.position`;
  const select = (prefix: string): Logged[] => log.filter((e) => e.stream.startsWith(prefix));
  const journal = (name: string): number[] =>
    existsSync(`${folder}/${name}`)
      ? Deno.readTextFileSync(`${folder}/${name}`).split("\n").slice(0, -1).map(Number)
      : [];

  const found = [[...checkAppends(log, receipts)]];
  const counts = { events: log.length, effects: 0, actions: 0, deliveries: 0, redeliveries: 0 };
  for (const { name, prefix } of models) {
    const rows = await sql<(Tally & { stream: string })[]>`select * from ${sql(name)}`;
    const [selected, actions] = [select(prefix), journal(name)];
    found.push([...checkEffects(name, selected, new Map(rows.map((row) => [row.stream, row])))]);
    found.push([...checkActions(name, selected, actions)]);
    counts.effects += selected.length;
    counts.actions += actions.length;
  }
  for (const [name, prefix] of Object.entries(subscriptions)) {
    const [selected, deliveries] = [select(prefix), journal(name)];
    found.push([...checkDeliveries(name, selected, deliveries)]);
    counts.deliveries += selected.length;
    counts.redeliveries += deliveries.length - new Set(deliveries).size;
  }
  return { violations: found.flat(), counts };
}
