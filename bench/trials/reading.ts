import type { Contender } from "../contenders/contender.ts";
import { rate, timeBox } from "../measure.ts";
import type { Trial } from "../scenario.ts";
import { expectSame } from "../workload.ts";
import { loadLog } from "./load_log.ts";

/** Reads whole streams, one after another, for a fixed time. */
export function reading(contender: Contender, shape: { streams: number; length: number }): Trial {
  return async (bench) => {
    const { streams } = shape;
    const length = bench.scaled(shape.length);
    const unscaled = { ...bench, scaled: (amount: number) => amount };
    await loadLog(unscaled, contender, { streams, events: streams * length });
    const client = contender.connect(bench);

    async function read(stream: number): Promise<void> {
      const items = await client.read(`sku-${stream}`);
      const inOrder = items.every(({ line }, index) => line === 1 + stream + index * streams);
      if (inOrder && items.length === length) return;
      expectSame("a stream's length and order", [items.length, inOrder], [length, true]);
    }

    return () =>
      rate(bench, "reads", async () => {
        const goOn = timeBox(bench, 500);
        let reads = 0;
        do await read(reads++ % streams); while (goOn());
        return reads;
      });
  };
}
