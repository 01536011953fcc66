import type { PageRequest, Source } from "../core/source.ts";

/** Gives a `read` that fetches the page after each one while its caller works on that one. */
export function readAhead(source: Source): Source["read"] {
  let ahead: { request: PageRequest; page: ReturnType<Source["read"]> } | undefined;
  return async (request) => {
    const pending = ahead && sameRange(ahead.request, request) ? ahead.page : source.read(request);
    ahead = undefined;
    const result = await pending;
    const page = result.unwrapOr("Stale");
    if (page !== "Stale" && page.end.position < request.horizon.position) {
      const next = { ...request, after: page.end };
      ahead = { request: next, page: source.read(next) };
    }
    return result;
  };
}

function sameRange(a: PageRequest, b: PageRequest): boolean {
  return a.after.position === b.after.position && a.horizon.position === b.horizon.position &&
    a.horizon.epoch === b.horizon.epoch;
}
