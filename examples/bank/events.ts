import * as v from "valibot";

const cents = v.pipe(v.number(), v.safeInteger(), v.minValue(1));

/** Each account is a stream, named `account-…`. */
export const events = {
  "opened": v.object({ owner: v.string(), cents }),
  "sent": v.object({ transfer: v.string(), cents }),
  "received": v.object({ transfer: v.string(), cents }),
};
