import type { Counter, Histogram, Meter } from "@opentelemetry/api";
import type { Notice } from "../core/observer.ts";
import { appendAttributes, consumerAttributes, errorAttributes } from "./attributes.ts";

// The SDK's default buckets are meant for milliseconds.
const DURATIONS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10];
const DELAYS = [...DURATIONS, 30, 60, 300, 3600];

/** Makes the instruments, and gives the function that records a notice in them. */
export function metricRecorder(meter: Meter): (notice: Notice) => void {
  const counter = (name: string, unit: string, description: string): Counter =>
    meter.createCounter(`tidemark.${name}`, { unit, description });
  const seconds = (name: string, buckets: number[], description: string): Histogram =>
    meter.createHistogram(`tidemark.${name}`, {
      unit: "s",
      description,
      advice: { explicitBucketBoundaries: buckets },
    });
  const appended = counter("append.events", "{event}", "Events in appends that succeeded");
  const appendTime = seconds("append.duration", DURATIONS, "How long appends took");
  const conflicts = counter("append.conflicts", "{append}", "Appends that met another version");
  const consumed = counter("consumer.events", "{event}", "Events that took effect or were handled");
  const transactionTime = seconds("consumer.duration", DURATIONS, "How long transactions took");
  const delay = seconds("consumer.delay", DELAYS, "The age of each transaction's last event");
  const retries = counter("consumer.retries", "{retry}", "Failures that will be tried again");
  const skips = counter("consumer.skips", "{event}", "Events passed without their effect");
  const halts = counter("consumer.halts", "{halt}", "Failures that will not be tried again");
  const changes = counter("leadership.changes", "{change}", "Leadership taken, released or lost");
  const lag = meter.createGauge("tidemark.consumer.lag", {
    unit: "{position}",
    description: "Positions between progress and the head of the log, at the last commit",
  });
  const held = meter.createGauge("tidemark.leadership.held", {
    description: "1 while this process leads the lane, else 0",
  });

  return (notice) => {
    if (notice.kind === "Appended" || notice.kind === "AppendFailed") {
      const store = appendAttributes({ schema: notice.schema });
      appendTime.record(notice.durationMs / 1000, appendAttributes(notice));
      if (notice.kind === "Appended") appended.add(notice.events, store);
      else if (notice.error.kind === "VersionConflict") conflicts.add(1, store);
      return;
    }
    const consumer = consumerAttributes(notice.consumer);
    switch (notice.kind) {
      case "Progressed":
        consumed.add(notice.events, consumer);
        transactionTime.record(notice.durationMs / 1000, consumer);
        lag.record(Math.max(0, notice.head - notice.position), consumer);
        if (notice.recordedAt === undefined) return;
        // The database's clock may be ahead of this one.
        return delay.record(Math.max(0, Date.now() - notice.recordedAt) / 1000, consumer);
      case "Retrying":
        return retries.add(1, { ...consumer, ...errorAttributes(notice.error) });
      case "Skipped":
        return skips.add(1, consumer);
      case "Halted":
        return halts.add(1, { ...consumer, ...errorAttributes(notice.error) });
      case "Leadership":
        held.record(notice.change === "Taken" ? 1 : 0, consumer);
        return changes.add(1, { ...consumer, "tidemark.leadership.change": notice.change });
    }
  };
}
