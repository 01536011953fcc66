/**
 * Reserves a loopback port that stays ours while nothing listens on it. It lies below the range that
 * the kernel hands out, and other callers see our claim on it: a listener 10,000 higher.
 */
export function reservePort(): { port: number; release(): void } {
  for (;;) {
    const port = 12_000 + Math.floor(Math.random() * 10_000);
    let claim: Deno.Listener | undefined;
    try {
      claim = Deno.listen({ hostname: "127.0.0.1", port: port + 10_000 });
      Deno.listen({ hostname: "127.0.0.1", port }).close();
      return { port, release: () => claim?.[Symbol.dispose]() };
    } catch (error) {
      claim?.close();
      if (!(error instanceof Deno.errors.AddrInUse)) throw error;
    }
  }
}
