import type { Result } from "neverthrow";
import type { AccessError } from "../core/errors.ts";
import type { SubscriptionRow } from "../core/subscription.ts";
import { ask } from "../postgres/ask.ts";
import type { Client } from "../postgres/query.ts";
import { parseRow, type SubscriptionTable } from "./subscription_table.ts";

/** Gives a row as it is after the call began, or `undefined` if it is gone. It locks nothing. */
export type RowReader = (name: string) => Promise<Result<SubscriptionRow | undefined, AccessError>>;

type Rows = Result<Map<string, SubscriptionRow>, AccessError>;

/** Makes a {@link RowReader} that sends one query for all the subscribers that wake together. */
export function rowReader(sql: Client, table: SubscriptionTable): RowReader {
  const wanted: string[] = [];
  let unsent: Promise<Rows> | undefined;

  async function send(): Promise<Rows> {
    unsent = undefined;
    const rows = await ask("read the subscriptions", table.read(sql, wanted.splice(0)));
    return rows.map((found) => new Map(found.map(parseRow).map((row) => [row.name, row])));
  }

  return async (name) => {
    wanted.push(name);
    const rows = await (unsent ??= Promise.resolve().then(send));
    return rows.map((found) => found.get(name));
  };
}
