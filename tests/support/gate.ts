/** A place where code under test stops until the test lets it go on. Disposal opens it. */
export interface Gate extends Disposable {
  /** Resolves once the gate is open. */
  wait(): Promise<void>;
  /** Resolves once something has called `wait`. */
  readonly reached: Promise<void>;
  open(): void;
}

/** A closed gate. With `using`, a failed assertion leaves nothing waiting at it. */
export function gate(): Gate {
  const reached = Promise.withResolvers<void>();
  const opened = Promise.withResolvers<void>();
  const open = () => opened.resolve();
  return {
    wait() {
      reached.resolve();
      return opened.promise;
    },
    reached: reached.promise,
    open,
    [Symbol.dispose]: open,
  };
}

/** Gives a function whose calls all resolve once `parties` of them have been made. */
export function barrier(parties: number): () => Promise<void> {
  const everyone = gate();
  let arrived = 0;
  return () => {
    if (++arrived >= parties) everyone.open();
    return everyone.wait();
  };
}
