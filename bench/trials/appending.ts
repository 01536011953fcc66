import type { Client, Contender } from "../contenders/contender.ts";
import { rate, timeBox } from "../measure.ts";
import type { Bench, Figures, Trial } from "../scenario.ts";
import { expectSame, itemMaker, type Log } from "../workload.ts";
import { loadLog } from "./load_log.ts";

export interface Appends extends Partial<Pick<Log, "streams" | "bytes">> {
  readonly callers?: number;
  /** Whether each caller has a client of its own. */
  readonly separate?: boolean;
  readonly eventsPerCall?: number;
  readonly ms?: number;
}

/** Appends to an empty store for a fixed time. */
export function appending(contender: Contender, appends: Appends = {}): Trial {
  return async (bench) => {
    const { callers = 1, separate = false, eventsPerCall = 1, ms = 1500, ...shape } = appends;
    const log = await loadLog(bench, contender, shape);
    const shared = contender.connect(bench);
    const clients = Array.from(
      { length: callers },
      () => separate ? contender.connect(bench) : shared,
    );
    return async () => {
      await bench.admin.begin((tx) =>
        tx.unsafe(`set local session_replication_role = replica; truncate ${contender.tables}`)
      );
      return await appendFor(bench, contender, clients, { log, eventsPerCall, ms });
    };
  };
}

/** Has each client go round new streams of its own, with expected versions, and checks them. */
export async function appendFor(
  bench: Bench,
  contender: Contender,
  clients: readonly Client[],
  plan: { log: Log; eventsPerCall: number; ms: number },
): Promise<Figures> {
  const { log, eventsPerCall } = plan;
  const prefix = `cart-${crypto.randomUUID().slice(0, 8)}`;
  const streamsEach = Math.ceil(log.streams / clients.length);
  const item = itemMaker(log);
  let lines = 0;

  const callers = clients.map((client, caller) => {
    let calls = 0;
    return (): Promise<unknown> => {
      const call = calls++;
      return client.append(
        `${prefix}-${caller}-${call % streamsEach}`,
        Math.floor(call / streamsEach) * eventsPerCall,
        Array.from({ length: eventsPerCall }, () => item(++lines)),
      );
    };
  });

  // Untimed, because a pool may have closed its connections since the last round.
  await Promise.all(callers.map((append) => append()));
  const figures = await rate(bench, "events", async () => {
    const before = lines;
    const goOn = timeBox(bench, plan.ms);
    await Promise.all(callers.map(async (append) => {
      do await append(); while (goOn());
    }));
    return lines - before;
  });

  const [stored] = await bench.admin.unsafe(`
    select sum(events)::float8, sum(version)::float8, sum(lines)::float8 from (
      select count(*) as events, max(version) as version, sum((data ->> 'line')::int) as lines
      from (${contender.stored}) stored where starts_with(stream, '${prefix}') group by stream
    ) streams`).values();
  expectSame("events, versions and payloads", stored, [lines, lines, lines * (lines + 1) / 2]);
  return figures;
}
