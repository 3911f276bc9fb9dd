import { memo, type ReactNode, useState } from 'react';
import { type CallRecord, MAX_CALLS } from '../../lib/console/console.types.js';
import { parseJson } from '../../lib/support/json.js';
import { linkTo } from '../data/route.js';
import { Badge, Code, duration, Empty, Json, Notice } from './parts.js';

const COLUMNS = ['Time', 'Tool', 'Caller', 'Way in', 'Outcome', 'Duration'];

export function Calls({
  calls,
  recordsArguments,
}: {
  calls: readonly CallRecord[];
  recordsArguments: boolean;
}): ReactNode {
  const [query, setQuery] = useState('');
  const [onlyFailed, setOnlyFailed] = useState(false);
  const [paused, setPaused] = useState<readonly CallRecord[]>();
  const wanted = query.trim().toLowerCase();
  const shown = (paused ?? calls).filter(
    ({ name, caller, outcome, error }) =>
      (!onlyFailed || outcome !== 'ok') &&
      [name, caller, outcome, error].join(' ').toLowerCase().includes(wanted),
  );
  return (
    <div className="page">
      <h1>Calls</h1>
      <p className="quiet">
        The last {MAX_CALLS} calls to tools in this process.
        {!recordsArguments && ' To see their arguments, set recordArguments: true on the console.'}
      </p>
      {calls.length === 0 ? (
        <Empty title="No calls yet">
          Try a tool, or connect a client. Each call appears here when it ends.
        </Empty>
      ) : (
        <>
          <div className="row">
            <input
              type="search"
              className="grow"
              aria-label="Search calls"
              placeholder="Tool, caller, or an error's reference"
              value={query}
              onChange={({ target }) => setQuery(target.value)}
            />
            <button aria-pressed={onlyFailed} onClick={() => setOnlyFailed(!onlyFailed)}>
              Only failed
            </button>
            <button aria-pressed={Boolean(paused)} onClick={() => setPaused(paused ? undefined : calls)}>
              Pause
            </button>
          </div>
          <table className="calls">
            <thead>
              <tr>
                {COLUMNS.map((column) => (
                  <th key={column}>{column}</th>
                ))}
              </tr>
            </thead>
            <tbody>
              {shown.map((call) => (
                <Call key={`${call.endedAt} ${call.id}`} call={call} />
              ))}
            </tbody>
          </table>
          {shown.length === 0 && <p className="quiet">No call matches.</p>}
        </>
      )}
    </div>
  );
}

const Call = memo(function Call({ call }: { call: CallRecord }): ReactNode {
  const { name, endedAt, caller, via, client, outcome, durationMs, error, cause, arguments: args } = call;
  const [isOpen, setOpen] = useState(false);
  const badge = <Badge tone={outcome === 'ok' ? 'good' : 'bad'}>{outcome}</Badge>;
  const data = isOpen && args !== undefined ? parseJson(args) : undefined;
  return (
    <>
      <tr className={isOpen ? 'open' : undefined}>
        <td className="quiet">{new Date(endedAt).toLocaleTimeString('en-GB')}</td>
        <td>
          <a href={linkTo('tools', name)}>
            <code>{name || '""'}</code>
          </a>
        </td>
        <td>{caller ?? <span className="quiet">anonymous</span>}</td>
        <td>
          {via} <span className="quiet">{client}</span>
        </td>
        <td>
          {(error ?? args) === undefined ? (
            badge
          ) : (
            <button className="unfold" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
              {badge}
            </button>
          )}
        </td>
        <td>{duration(durationMs)}</td>
      </tr>
      {isOpen && (
        <tr className="more">
          <td colSpan={COLUMNS.length}>
            <div className="stack">
              {error && <Notice tone="bad">{error}</Notice>}
              {cause && <p className="quiet">The real error, which the caller did not see:</p>}
              {cause && <Code text={cause} />}
              {args && <p className="quiet">Arguments:</p>}
              {args && (data === undefined ? <Code text={args} /> : <Json value={data} />)}
            </div>
          </td>
        </tr>
      )}
    </>
  );
});
