import { type MeterProvider, metrics, trace, type TracerProvider } from "@opentelemetry/api";
import type { Notice, Observer } from "../core/observer.ts";
import { metricRecorder } from "./metric_recorder.ts";
import { inSpan, recordSpan } from "./spans.ts";
import { toMetadata } from "./trace_parent.ts";

/** What {@link openTelemetry} takes. */
export interface OpenTelemetryOptions {
  /** Default: the global one. */
  readonly tracerProvider?: TracerProvider;
  /** Default: the global one, even if it is registered later. */
  readonly meterProvider?: MeterProvider;
  /**
   * What the span that appended an event is to the span that processes it. Default `"parent"`.
   * `"link"` starts a new trace, which suits replays: they add nothing to old ones.
   */
  readonly relation?: "parent" | "link";
}

const SCOPE = "@tidemark/postgres";

/**
 * Makes an observer that gives spans and metrics, and carries the active trace from an append to
 * its handlers in the events' metadata. It records no payload, stream name or error message.
 */
export function openTelemetry(options: OpenTelemetryOptions = {}): Observer {
  const { tracerProvider = trace.getTracerProvider(), relation = "parent" } = options;
  const tracer = tracerProvider.getTracer(SCOPE);
  let meters: { provider: MeterProvider; record: (notice: Notice) => void } | undefined;
  return {
    notify(notice) {
      // Unlike a tracer, a meter taken before the SDK starts does nothing for good.
      const provider = options.meterProvider ?? metrics.getMeterProvider();
      if (meters?.provider !== provider) {
        meters = { provider, record: metricRecorder(provider.getMeter(SCOPE)) };
      }
      meters.record(notice);
      recordSpan(tracer, notice);
    },
    stamp: () => toMetadata(trace.getActiveSpan()?.spanContext()),
    around: (consumer, event, run) => inSpan(tracer, relation, consumer, event, run),
  };
}
