/**
 * SQL that ends backend `pid` if it stopped in the middle of sending statements more than
 * `timeoutMs` ago (both are SQL expressions). The server arms its idle time-outs only between
 * statements, so a process that froze while pipelining would keep its locks for good.
 */
export function evictSilent(pid: string, timeoutMs: string): string {
  return `select pg_terminate_backend(a.pid) from pg_stat_activity a
    where a.pid = ${pid} and a.usename = current_user
      and a.state = 'active' and a.wait_event_type = 'Client'
      and a.state_change < clock_timestamp() - ${timeoutMs} * interval '1 millisecond'`;
}
