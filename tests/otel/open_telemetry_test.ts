import { assert, assertEquals, assertObjectMatch } from "@std/assert";
import {
  context,
  createTraceState,
  metrics,
  propagation,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
} from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from "@opentelemetry/sdk-trace-base";
import * as v from "valibot";
import { eventBus, eventStore, projectionStore, projector, runProjection } from "../../mod.ts";
import { openTelemetry } from "../../src/otel/mod.ts";
import { testDatabase, until, unwrap, unwrapErr } from "../support/mod.ts";

context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

function sdk(options) {
  const [exporter, reader] = [new InMemorySpanExporter(), new Reader()];
  const spanProcessors = [new SimpleSpanProcessor(exporter)];
  const tracerProvider = new BasicTracerProvider({ spanProcessors });
  const meterProvider = new MeterProvider({ readers: [reader] });
  const collect = async () =>
    (await reader.collect()).resourceMetrics.scopeMetrics.flatMap(({ metrics }) => metrics);
  return {
    tracerProvider,
    meterProvider,
    observer: openTelemetry({ tracerProvider, meterProvider, ...options }),
    tracer: tracerProvider.getTracer("application"),
    spans: (name = "") => exporter.getFinishedSpans().filter((span) => span.name.startsWith(name)),
    collect,
    /** The values of a metric's series that have these attributes. */
    values: async (name, having = {}) =>
      (await collect()).find(({ descriptor }) => descriptor.name === `tidemark.${name}`)?.dataPoints
        .filter(({ attributes }) => Object.entries(having).every(([k, v]) => attributes[k] === v))
        .map(({ value }) => value.count ?? value),
    async [Symbol.asyncDispose]() {
      await Promise.all([tracerProvider.shutdown(), meterProvider.shutdown()]);
    },
  };
}

const consumer = { kind: "subscription", name: "mail", lane: 0 };
const eventWith = (metadata) => ({ id: "id", type: "t", position: 1, metadata });
const origin = { traceId: "a".repeat(32), spanId: "b".repeat(16), traceFlags: 1 };
const traceparent = `00-${origin.traceId}-${origin.spanId}-01`;
const idle = () => Promise.resolve();

Deno.test("a trace runs from an append to its projector and its handler", async (t) => {
  await using db = await testDatabase();
  await using otel = sdk();
  const { observer, tracer, spans, values } = otel;
  const events = { paid: v.object({ n: v.number(), card: v.string() }) };
  const [store, destination] = [eventStore(db.sql, { events, observer }), projectionStore(db.sql)];
  unwrap(await store.migrate());
  unwrap(await destination.migrate());
  const write = {
    stream: "secret-stream",
    expect: 0,
    events: [1, 2, 3].map((n) => ({ type: "paid", data: { n, card: "secret-card" } })),
  };
  const request = await tracer.startActiveSpan("request", async (span) => {
    unwrap(await store.append(write));
    span.end();
    return span.spanContext();
  });
  unwrapErr(await store.append(write), "VersionConflict");

  async function work(name, fails) {
    await db.sql`select 1`;
    tracer.startSpan(name).end();
    if (fails) throw new RangeError("secret-message");
  }
  const retry = { initialDelayMs: 1 };
  const totals = projector({
    name: "totals",
    selection: { id: "all" },
    events,
    apply: ({ data }) => work("in apply", data.n === 2),
    onError: ({ attempt }) => attempt === 1 ? "Retry" : "Skip",
  });
  const options = { source: store.source("primary"), destination, observer, retry };
  unwrap(await runProjection(totals, { ...options, maxEventsPerTransaction: 1 }));
  unwrapErr(await runProjection({ ...totals, name: "fatal", onError: undefined }, options));

  const [ofTotals, ofMail] = ["totals", "mail"].map((name) => ({ "tidemark.consumer.name": name }));
  await using bus = eventBus(store, { retry });
  const drained = Array.fromAsync(bus.errors());
  const handler = ({ data }, { attempt }) => work("in handler", data.n === 2 && attempt === 1);
  await tracer.startActiveSpan(
    "start-up",
    async () => unwrap(await bus.subscribe("mail", handler)),
  );
  await until(async () => (await values("consumer.events", ofMail))[0] === 3);
  await bus.close();
  await drained;

  await t.step("each attempt is a child of the request, and the parent of its own work", () => {
    const [ok, failed] = [SpanStatusCode.UNSET, SpanStatusCode.ERROR];
    for (
      const [name, inner, last] of [["totals", "in apply", failed], ["mail", "in handler", ok]]
    ) {
      const attempts = spans(`process ${name}`);
      assertEquals(attempts.map(({ status }) => status.code), [ok, failed, last, ok]);
      assertEquals(attempts[1].attributes["error.type"], "RangeError");
      for (const span of attempts) {
        assertEquals([span.kind, span.spanContext().traceId], [SpanKind.CONSUMER, request.traceId]);
        assertEquals(span.parentSpanContext.spanId, request.spanId);
        const { spanId } = span.spanContext();
        assert(spans(inner).some((child) => child.parentSpanContext.spanId === spanId));
      }
    }
  });

  await t.step("appends and commits have spans", () => {
    const [stored, conflict] = spans("append tidemark");
    assertEquals(stored.parentSpanContext.spanId, request.spanId);
    assertEquals(stored.attributes["messaging.batch.message_count"], 3);
    assertEquals(conflict.attributes["error.type"], "VersionConflict");
    assertEquals(conflict.status.code, SpanStatusCode.ERROR);
    assertEquals(spans("commit totals").map((span) => span.attributes["tidemark.position"]), [
      1,
      3,
    ]);
    assertEquals(
      new Set(spans("commit mail").map((s) => s.parentSpanContext)),
      new Set([undefined]),
    );
  });

  await t.step("metrics count what happened", async () => {
    const expected = [
      ["append.events", {}, [3]],
      ["append.conflicts", {}, [1]],
      ["append.duration", {}, [1, 1]],
      ["consumer.events", ofTotals, [2]],
      ["consumer.duration", ofTotals, [3]],
      ["consumer.delay", ofTotals, [2]],
      ["consumer.lag", {}, [0, 2, 0]],
      ["consumer.retries", { "error.type": "Application" }, [1, 1]],
      ["consumer.skips", {}, [1]],
      ["consumer.halts", { "tidemark.consumer.name": "fatal", "error.type": "Application" }, [1]],
      ["leadership.changes", { ...ofTotals, "tidemark.leadership.change": "Taken" }, [1]],
      ["leadership.changes", { ...ofTotals, "tidemark.leadership.change": "Released" }, [1]],
      ["leadership.held", ofTotals, [0]],
    ];
    for (const [name, having, counts] of expected) {
      assertEquals({ [name]: await values(name, having) }, { [name]: counts });
    }
  });

  await t.step("no payload, stream name or message is exported", async () => {
    const collected = await otel.collect();
    const shown = spans().map((
      { name, attributes, status, events },
    ) => [name, attributes, status, events]);
    assert(!JSON.stringify([shown, collected]).includes("secret"));
    const keys = collected.flatMap(({ dataPoints }) => dataPoints)
      .flatMap(({ attributes }) => Object.keys(attributes));
    assertEquals([...new Set(keys)].sort(), [
      "error.type",
      "tidemark.consumer.kind",
      "tidemark.consumer.lane",
      "tidemark.consumer.name",
      "tidemark.leadership.change",
      "tidemark.schema",
    ]);
  });
});

Deno.test("the stamp is W3C trace context, without baggage, and absent outside a trace", async () => {
  await using otel = sdk();
  const traceState = createTraceState("vendor=1");
  const active = propagation.setBaggage(
    trace.setSpanContext(ROOT_CONTEXT, { ...origin, traceState }),
    propagation.createBaggage({ user: { value: "secret" } }),
  );
  const standard = {};
  new W3CTraceContextPropagator().inject(active, standard, { set: Reflect.set });
  assertEquals(context.with(active, otel.observer.stamp), standard);
  assertEquals(otel.observer.stamp(), undefined);
  await otel.observer.around(consumer, eventWith(standard), idle);
  assertEquals(otel.spans()[0].spanContext().traceState.get("vendor"), "1");
});

Deno.test("an event with no usable trace context starts a trace of its own", async () => {
  await using otel = sdk();
  const malformed = [undefined, 7, "x", [traceparent], traceparent.replaceAll("a", "0")];
  for (const traceparent of malformed) {
    await otel.tracer.startActiveSpan(
      "start-up",
      () => otel.observer.around(consumer, eventWith({ traceparent }), idle),
    );
  }
  assertEquals(otel.spans().map((span) => span.parentSpanContext), malformed.map(() => undefined));
});

Deno.test("an append that was not sampled is not traced further", async () => {
  await using otel = sdk();
  await otel.observer.around(
    consumer,
    eventWith({ traceparent: traceparent.replace(/1$/, 0) }),
    idle,
  );
  assertEquals(otel.spans(), []);
});

Deno.test("a link can stand in for the parent", async () => {
  await using otel = sdk({ relation: "link" });
  await otel.observer.around(consumer, eventWith({ traceparent }), idle);
  const [{ parentSpanContext, links }] = otel.spans();
  assertEquals(parentSpanContext, undefined);
  assertObjectMatch(links[0].context, origin);
});

Deno.test("global providers are used even when they are registered afterwards", async () => {
  await using otel = sdk();
  const observer = openTelemetry();
  const notice = { kind: "Appended", schema: "s", streams: 1, events: 2, durationMs: 1500 };
  observer.notify(notice);
  trace.setGlobalTracerProvider(otel.tracerProvider);
  metrics.setGlobalMeterProvider(otel.meterProvider);
  try {
    observer.notify(notice);
    assertEquals(await otel.values("append.events"), [2]);
    assertEquals(otel.spans().map(({ duration }) => duration), [[1, 500_000_000]]);
  } finally {
    trace.disable();
    metrics.disable();
  }
});
