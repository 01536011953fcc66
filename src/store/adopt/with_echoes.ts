import { shield } from "../../core/observer.ts";
import type { Source } from "../../core/source.ts";

const ECHOES_MS = [10, 50, 250];

/**
 * Repeats the last wake-up a few times. Of the writers that commit together only one notifies, and
 * the others' commits may land just after its own.
 */
export function withEchoes(watch: Source["watch"]): Source["watch"] {
  return (onWake) => {
    let timers: ReturnType<typeof setTimeout>[] = [];
    const silence = (): void => timers.forEach(clearTimeout);
    const stop = watch(() => {
      silence();
      timers = ECHOES_MS.map((ms) => setTimeout(() => shield(onWake), ms));
      onWake();
    });
    return () => (silence(), stop());
  };
}
