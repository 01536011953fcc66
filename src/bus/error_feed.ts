import { type BusError, unreadLine } from "../core/bus_errors.ts";

const CAPACITY = 64;

/** A bus's errors, oldest first. Readers share them: each error goes to one. */
export interface BusErrors extends AsyncIterable<BusError> {
  /** How many errors arrived while 64 were waiting to be read, and were dropped. */
  readonly dropped: number;
}

/** Both ends of a bus's errors. */
export interface ErrorFeed {
  readonly errors: BusErrors;
  /** Never waits. With no reader attached, it also prints the error. */
  push(error: BusError): void;
  /** Ends every reader, once what is buffered has been read. */
  end(): void;
}

/** Makes an {@link ErrorFeed}. */
export function errorFeed(): ErrorFeed {
  const buffer: BusError[] = [];
  const readers = new Set<object>();
  let waiting: { reader: object; give(error?: BusError): void }[] = [];
  let dropped = 0;
  let ended = false;

  // Not a generator, whose `return` would queue behind a `next` that is still waiting.
  function attach(): AsyncIterator<BusError> {
    const reader: AsyncIterator<BusError> = {
      async next() {
        if (!readers.has(reader)) return { done: true, value: undefined };
        const value = buffer.length > 0 || ended
          ? buffer.shift()
          : await new Promise<BusError | undefined>((give) => waiting.push({ reader, give }));
        return value === undefined ? { done: true, value } : { done: false, value };
      },
      return() {
        readers.delete(reader);
        waiting.forEach((each) => each.reader === reader && each.give());
        waiting = waiting.filter((each) => each.reader !== reader);
        return Promise.resolve({ done: true, value: undefined });
      },
    };
    readers.add(reader);
    return reader;
  }

  return {
    errors: {
      [Symbol.asyncIterator]: attach,
      get dropped() {
        return dropped;
      },
    },
    push(error) {
      if (readers.size === 0) console.error("%s", unreadLine(error));
      if (waiting.length > 0) waiting.shift()?.give(error);
      else if (buffer.length < CAPACITY) buffer.push(error);
      else dropped++;
    },
    end() {
      ended = true;
      waiting.splice(0).forEach(({ give }) => give());
    },
  };
}
