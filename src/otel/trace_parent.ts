import { createTraceState, isSpanContextValid, type SpanContext } from "@opentelemetry/api";
import type { Metadata } from "../core/event.ts";

// Not the global propagator: events are kept for good, so their format may not follow one process's
// settings, and baggage, which often names a user, must stay out of them.

const TRACE_PARENT = /^00-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})$/;

/** Writes a span's context as W3C Trace Context fields. */
export function toMetadata(span: SpanContext | undefined): Metadata | undefined {
  if (span === undefined || !isSpanContextValid(span)) return undefined;
  const flags = span.traceFlags.toString(16).padStart(2, "0");
  const tracestate = span.traceState?.serialize();
  return {
    traceparent: `00-${span.traceId}-${span.spanId}-${flags}`,
    ...tracestate && { tracestate },
  };
}

/** Reads them back, whoever wrote them. Anything malformed counts as absent. */
export function fromMetadata({ traceparent, tracestate }: Metadata): SpanContext | undefined {
  const fields = typeof traceparent === "string" ? TRACE_PARENT.exec(traceparent) : null;
  if (fields === null) return undefined;
  const span = {
    traceId: fields[1],
    spanId: fields[2],
    traceFlags: parseInt(fields[3], 16),
    traceState: typeof tracestate === "string" ? createTraceState(tracestate) : undefined,
    isRemote: true,
  };
  return isSpanContextValid(span) ? span : undefined;
}
