import { assert, assertEquals } from "@std/assert";
import fc from "fast-check";
import * as v from "valibot";
import { describeCause, describeIssue, printable, quote } from "../../src/core/describe.ts";
import { forAll } from "./property.ts";

const server = (code, message) => ({ name: "PostgresError", code, message, detail: "secret" });

Deno.test("a cause is described without the values that it quotes", () => {
  const cases = [
    [server("22P02", 'invalid input syntax for type integer: "secret"'), "type integer"],
    [server("22003", 'value "secret" is out of range for type integer'), "out of range"],
    [server("22007", 'invalid value "se"cret" for "YYYY": secret'), "SQLSTATE 22007"],
    [server("22003", "Wert »secret« ist außerhalb des gültigen Bereichs"), "außerhalb"],
    [server("22003", "la valeur « secret » est en dehors des limites"), "limites"],
    [server("42601", 'syntax error in tsquery: "secret"'), "tsquery"],
    [server("23505", 'duplicate key value violates unique constraint "pk"'), '"pk"'],
    [{ message: "params: secret", params: ["secret"], cause: server("23502", "null") }, "23502"],
    [new v.ValiError(v.safeParse(v.number(), "secret").issues), "must be number"],
    [{ kind: "Overdrawn", account: "secret" }, "Overdrawn"],
    [{ account: "secret" }, "an object"],
    [new TypeError(), "TypeError"],
  ];
  for (const [cause, kept] of cases) {
    const text = describeCause(cause);
    assert(text.includes(kept) && !text.includes("cret"), text);
  }
});

Deno.test("anything at all can be described and quoted, briefly and printably", () => {
  const circular = { params: [] };
  circular.cause = circular;
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  const awkward = [circular, proxy, Object.create(null), Symbol(), "\x1b".repeat(9999)];
  awkward.push({ name: "ValiError", issues: [] });
  const check = (value) => {
    assert(describeCause(value).length <= 3000);
    assert(!/[\p{Cc}\p{Cs}]/u.test(describeCause(value) + quote(value)));
  };
  awkward.forEach(check);
  forAll(fc.anything({ withNullPrototype: true, withBigInt: true, stringUnit: "binary" }), check);
});

Deno.test("control characters are escaped, and other text is kept", () => {
  assertEquals(printable("é😀\x1b[2J\u202e\ud83d"), "é😀\\u001b[2J\\u202e\\ud83d");
});

Deno.test("an issue gives its path and its rule", () => {
  const describe = (schema, value) => describeIssue(v.safeParse(schema, value).issues[0], "data");
  const lines = v.object({ lines: v.array(v.pipe(v.number(), v.minValue(1))) });
  assertEquals(
    describe(lines, { lines: [1, -7] }),
    'data.lines[1] fails the "min_value" check (>=1)',
  );
  assertEquals(describe(v.strictObject({}), { extra: 1 }), "data.extra is not allowed");
});
