import {
  type Attributes,
  context,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
  type Tracer,
} from "@opentelemetry/api";
import type { Envelope } from "../core/event.ts";
import type { Consumer, Notice } from "../core/observer.ts";
import { appendAttributes, consumerAttributes } from "./attributes.ts";
import { fromMetadata } from "./trace_parent.ts";

/** Records the span of an append or a transaction that has just ended. */
export function recordSpan(tracer: Tracer, notice: Notice): void {
  if (!("durationMs" in notice)) return;
  const now = Date.now();
  const startTime = now - notice.durationMs;
  if (notice.kind === "Progressed") {
    if (notice.events === 0) return;
    const attributes = {
      ...consumerAttributes(notice.consumer),
      "messaging.batch.message_count": notice.events,
      "tidemark.position": notice.position,
    };
    // A consumer outlives whatever span was active when it started.
    const options = { startTime, attributes, root: true };
    return tracer.startSpan(`commit ${notice.consumer.name}`, options).end(now);
  }
  const attributes = { "messaging.system": "tidemark", ...appendAttributes(notice) };
  const options = { startTime, attributes, kind: SpanKind.PRODUCER };
  const span = tracer.startSpan(`append ${notice.schema}`, options);
  if (notice.kind === "AppendFailed") span.setStatus({ code: SpanStatusCode.ERROR });
  else span.setAttribute("messaging.batch.message_count", notice.events);
  span.end(now);
}

/** Runs one attempt at an event in a span that follows from the event's append. */
export async function inSpan(
  tracer: Tracer,
  relation: "parent" | "link",
  consumer: Consumer,
  event: Envelope,
  run: () => Promise<unknown>,
): Promise<void> {
  const origin = fromMetadata(event.metadata);
  const parent = origin && relation === "parent"
    ? trace.setSpanContext(ROOT_CONTEXT, origin)
    : ROOT_CONTEXT;
  const span = tracer.startSpan(`process ${consumer.name}`, {
    kind: SpanKind.CONSUMER,
    attributes: { ...consumerAttributes(consumer), ...eventAttributes(event) },
    links: origin && relation === "link" ? [{ context: origin }] : [],
  }, parent);
  try {
    await context.with(trace.setSpan(parent, span), run);
  } catch (cause) {
    markFailed(span, cause);
  } finally {
    span.end();
  }
}

// A stream's name is left out, since it is often a person's.
function eventAttributes({ id, type, position }: Envelope): Attributes {
  return {
    "messaging.system": "tidemark",
    "messaging.message.id": id,
    "tidemark.event.type": type,
    "tidemark.position": position,
  };
}

// Not `recordException`: a message or a stack may quote the payload.
function markFailed(span: Span, cause: unknown): void {
  span.setStatus({ code: SpanStatusCode.ERROR });
  span.setAttribute("error.type", cause instanceof Error ? cause.constructor.name : "_OTHER");
}
