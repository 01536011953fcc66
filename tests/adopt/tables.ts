import { eventcoreLayout, terraskyeLayout } from "@tidemark/postgres";

/** Each shipped layout with its table. `insert` takes a query of (stream, version, type, json). */
export const eventcore = {
  name: "eventcore",
  layout: eventcoreLayout,
  create: `
    create table eventcore_events (
      event_id uuid primary key, stream_id text not null, stream_version bigint not null default 0,
      event_type text not null, event_data jsonb not null, metadata jsonb not null default '{}',
      created_at timestamptz not null default now(), unique (stream_id, stream_version));
    create function next_version() returns trigger language plpgsql as $$ begin
      select coalesce(max(stream_version), 0) + 1 into new.stream_version
      from public.eventcore_events where stream_id = new.stream_id;
      return new;
    end $$;
    create trigger next_version before insert on eventcore_events
      for each row when (new.stream_version = 0) execute function next_version();
    create function immutable() returns trigger language plpgsql as $$ begin
      raise exception 'events are immutable';
    end $$;
    create trigger immutable before update or delete on eventcore_events
      for each row execute function immutable()`,
  insert: (rows: string) =>
    `insert into eventcore_events (event_id, stream_id, stream_version, event_type, event_data)
     select gen_random_uuid(), s, v, t, d::jsonb from (${rows}) r (s, v, t, d)`,
};

export const terraskye = {
  name: "terraskye",
  layout: terraskyeLayout,
  create: `
    create table events (
      id bigserial primary key, event_id uuid, stream_id varchar, stream_position bigint,
      event_type varchar, payload bytea, metadata bytea, occurred_at timestamptz default now())`,
  // One id for every event, since nothing may rely on its being unique.
  insert: (rows: string) =>
    `insert into events (event_id, stream_id, stream_position, event_type, payload)
     select '00000000-0000-0000-0000-000000000001', s, v, t, convert_to(d, 'UTF8')
     from (${rows}) r (s, v, t, d)`,
};

/** `count` rows, dealt in turn to `streams` streams. Each payload has its number as `n`. */
export const series = (count: number, streams: number) =>
  `select 's' || i % ${streams}, i / ${streams} + 1, 'added', '{"n":' || i || '}'
   from generate_series(0, ${count - 1}) i`;

/** Rows from names such as "a2": stream "a", version 2. The version is also the payload's `n`. */
export const named = (names: string) =>
  "values " + names.split(" ").map((name) => {
    const version = name.slice(1);
    return `('${name[0]}', ${version}, 'added', '{"n":${version}}')`;
  }).join();
