import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../../tools/until.ts";
import type { Client, Contender } from "../contenders/contender.ts";
import { quantile } from "../measure.ts";
import type { Bench, Figures, Trial } from "../scenario.ts";
import { checkTotals, expectSame, type Item, itemMaker, USUAL_LOG } from "../workload.ts";
import { loadLog } from "./load_log.ts";

const LIVE_LOG = { ...USUAL_LOG, keys: 1_000_000 };

/** Appends 50 events a second, and times each from the call of `append` until it is applied. */
export function following(contender: Contender): Trial {
  return async (bench) => {
    await loadLog(bench, contender);
    const client = contender.connect(bench);
    const feed = liveFeed(bench, client, { perSecond: 50, consumers: 1 });
    client.follow(feed.arrived);
    return async () => {
      const figures = await feed.send(100);
      // A contender may tell of an event just before it commits.
      await until(
        async () => (await bench.admin`select from totals where sku = ${feed.last().sku}`).length,
        "the last commit",
      );
      await checkTotals(bench.admin, { ...LIVE_LOG, events: feed.last().line });
      return figures;
    };
  };
}

/** Events at a steady pace, and how long they take to reach consumers. */
export interface LiveFeed {
  /** For each consumer to call with each event. */
  arrived(item: Item): void;
  /** Appends this many events, scaled, and waits until every consumer has had them all. */
  send(events: number): Promise<Figures>;
  last(): Item;
}

/** Makes a {@link LiveFeed}. */
export function liveFeed(
  bench: Bench,
  client: Pick<Client, "append">,
  { perSecond, consumers }: { perSecond: number; consumers: number },
): LiveFeed {
  // A key for each event, so that the last one's row shows that all have committed.
  const item = itemMaker(LIVE_LOG);
  const sentAt: number[] = [];
  let delays: number[] = [];
  return {
    arrived: ({ line }) => void delays.push(performance.now() - sentAt[line - 1]),
    last: () => item(sentAt.length),
    async send(unscaled) {
      const events = bench.scaled(unscaled);
      delays = [];
      const before = await bench.roundTrips();
      const started = performance.now();
      for (let sent = 0; sent < events; sent++) {
        await sleep(Math.max(0, started + sent * 1000 / perSecond - performance.now()));
        const line = sentAt.push(performance.now());
        await client.append(`sku-${line}`, 0, [item(line)]);
      }
      await until(() => delays.length >= events * consumers, "every event to arrive");
      expectSame("arrivals", delays.length, events * consumers);
      const figures = { "median ms": quantile(delays, 0.5), "p99 ms": quantile(delays, 0.99) };
      if (before === undefined) return figures;
      return { ...figures, "round trips/event": ((await bench.roundTrips())! - before) / events };
    },
  };
}
