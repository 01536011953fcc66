import { err, ok, type Result, safeTry } from "neverthrow";
import { eventBus } from "../bus/event_bus.ts";
import { check } from "../core/checks.ts";
import { quote } from "../core/describe.ts";
import type { AccessError } from "../core/errors.ts";
import type { LaneRecords } from "../core/lane_record.ts";
import {
  lanePositions,
  projectorStatuses,
  type Status,
  subscriptionStatus,
} from "../core/status.ts";
import type { Subscription } from "../core/subscription.ts";
import { ask } from "../postgres/ask.ts";
import type { EventLog } from "../postgres/event_log.ts";
import { identifier, query } from "../postgres/query.ts";
import type { Destination } from "../projection/destination.ts";
import { checkLeadership } from "../projection/take_leadership.ts";
import { laneRecords } from "./lane_records.ts";
import { measureLags } from "./measure_lags.ts";

/** What {@link readStatus} takes. */
export interface StatusOptions {
  /** The store or adopted table whose subscriptions are shown, and which lag is measured in. */
  readonly store: EventLog;
  /** The destination whose projectors are shown. Without it, none are. */
  readonly destination?: Destination;
  /** How long an event may wait for a consumer that is still called healthy. Default 60. */
  readonly maxLagSeconds?: number;
}

interface Projectors {
  readonly records: LaneRecords;
  readonly deadLetters: ReadonlyMap<string, number>;
}

/**
 * Gives the position, lag, state and health of every projector and subscription, from any process.
 * It writes nothing, waits for no consumer, and takes no longer for a longer log.
 */
export function readStatus(options: StatusOptions): Promise<Result<Status, AccessError>> {
  const { store, destination, maxLagSeconds = 60 } = options ?? {};
  return Promise.resolve(safeTry<Status, AccessError>(async function* () {
    yield* check(
      typeof store?.source === "function"
        ? undefined
        : "store must be what eventStore(sql) or adoptTable(sql, options) gives.",
      typeof maxLagSeconds === "number" && maxLagSeconds >= 0
        ? undefined
        : `maxLagSeconds must be a number from 0, not ${quote(maxLagSeconds)}.`,
    );
    if (destination !== undefined) yield* checkLeadership({ destination });
    const source = store.source("status");
    // Consumers are read before the log, so that none seems to be ahead of it.
    const consumers = await Promise.all([
      source.storeId(),
      listSubscriptions(store),
      readProjectors(destination),
    ]);
    const storeId = yield* consumers[0];
    const listed = yield* consumers[1];
    const { records, deadLetters } = yield* consumers[2];
    const positions = [...lanePositions(records, storeId), ...listed.map((each) => each.position)];
    const log = await Promise.all([
      measureLags(store, positions),
      source.horizon(),
      source.blocker(),
    ]);
    const yardstick = { storeId, measures: yield* log[0], maxLagSeconds };
    const horizon = yield* log[1];
    const projectors = projectorStatuses(records, deadLetters, yardstick);
    const subscriptions = listed.map((each) => subscriptionStatus(each, yardstick));
    return ok({
      healthy: [...projectors, ...subscriptions].every(({ healthy }) => healthy),
      head: horizon.head.position,
      horizon: horizon.position,
      blocker: yield* log[2],
      projectors,
      subscriptions,
    });
  }));
}

async function listSubscriptions(store: EventLog): Promise<Result<Subscription[], AccessError>> {
  const bus = eventBus(store);
  // Only a closed bus gives any other error.
  return await bus.list().finally(bus.close) as Result<Subscription[], AccessError>;
}

async function readProjectors(destination?: Destination): Promise<Result<Projectors, AccessError>> {
  if (destination === undefined) return ok({ records: new Map(), deadLetters: new Map() });
  const ready = await destination.ready();
  if (ready.isErr()) return err(ready.error);
  const count = `select projector, count(*) as letters
    from ${identifier(destination.schema)}.dead_letters group by projector`;
  const [survey, counts] = await Promise.all([
    laneRecords(destination),
    ask("count dead letters", query<Record<string, string>>(destination.sql, count)),
  ]);
  return survey.andThen(({ records }) =>
    counts.map((rows) => ({
      records,
      deadLetters: new Map(rows.map((row) => [row.projector, Number(row.letters)])),
    }))
  );
}
