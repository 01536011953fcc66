import { ok, type Result } from "neverthrow";
import type { DatabaseError } from "../../core/errors.ts";
import { ask } from "../../postgres/ask.ts";
import { identifier, query } from "../../postgres/query.ts";
import type { Destination } from "../../projection/destination.ts";

/** A supervisor's row among those that share lanes. With no lanes to share, it has none. */
export interface Membership {
  readonly id: string;
  /** Offers to share these projectors' lanes. It writes only for a change, or to stay listed. */
  offer(projectors: readonly string[]): Promise<Result<unknown, DatabaseError>>;
  /** Strikes off a projector's other members. The living ones list themselves again. */
  callRoll(projector: string): Promise<unknown>;
}

const DEADLINE_MS = 2000;
const MIN_LIFE_MS = 2000;
const RENEWALS_PER_LIFE = 4;

/** Makes a {@link Membership} that lapses `timeoutMs` after its last renewal. */
export function membership({ sql, schema }: Destination, timeoutMs: number): Membership {
  const table = `${identifier(schema)}.members`;
  const id = crypto.randomUUID();
  const lifeMs = Math.max(timeoutMs, MIN_LIFE_MS);
  // It skips locked rows, so that members who strike each other off cannot deadlock.
  const strikeOff = (condition: string): string =>
    `delete from ${table} where member in (
       select member from ${table} where member <> $1::uuid and ${condition}
       for update skip locked)`;
  const renew = `with lapsed as (${strikeOff("expires_at < clock_timestamp()")})
    insert into ${table}
    values ($1::uuid, $2::jsonb, clock_timestamp() + $3::int * interval '1 millisecond')
    on conflict (member) do update
      set projectors = excluded.projectors, expires_at = excluded.expires_at`;
  let listed = { offer: "[]", until: Infinity };

  return {
    id,
    async offer(projectors) {
      const offer = JSON.stringify(projectors);
      const now = performance.now();
      if (offer === listed.offer && now < listed.until) return ok();
      const leaving = projectors.length === 0;
      const pending = leaving
        ? query(sql, `delete from ${table} where member = $1::uuid`, [id])
        : query(sql, renew, [id, offer, lifeMs]);
      // A write that fails is not hurried: the row lapses, or the next renewal makes up for it.
      listed = { offer, until: leaving ? Infinity : now + lifeMs / RENEWALS_PER_LIFE };
      return await ask("offer to share lanes", pending, DEADLINE_MS);
    },
    callRoll(projector) {
      const pending = query(sql, strikeOff("projectors ? $2"), [id, projector]);
      return ask("strike off silent supervisors", pending, DEADLINE_MS);
    },
  };
}
