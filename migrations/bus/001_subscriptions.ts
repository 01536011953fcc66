/** One row for each subscription. Whoever holds its row lock handles the next batch. */
export function subscriptions(schema: string): string {
  return `
create table ${schema}.subscriptions (
  name text collate "C" primary key,

  -- The cursor: the last event passed, and what it takes to notice that the log was rewound.
  position bigint not null check (position >= 0),
  event_id text,
  event_count bigint not null,
  epoch text not null,

  -- A cursor rests only on a committed event, so a start beyond the horizon is kept beside it.
  start_after bigint not null,

  -- The filter of the instance that subscribed last. No instance passes what it takes unhandled.
  filter text not null,

  -- Why the subscription is stuck. All null while it is not.
  failure_kind text,
  failure_message text,
  failure_event json,
  failure_attempts integer,
  retry_at timestamptz,

  updated_at timestamptz not null default now()
) with (fillfactor = 50);`;
}
