import { type ReactNode, useMemo, useState, useSyncExternalStore } from 'react';
import type { Catalog, Entry } from '../../lib/console/console.types.js';
import type { JsonObject } from '../../lib/support/json.js';
import { hasParameters, urlOf, withToken } from '../data/endpoint.js';
import { useHeaders } from '../data/headers.js';
import { idOf } from '../data/listings.js';
import { tokenFor } from '../data/sign-in.js';
import { Store, useStore } from '../data/store.js';
import { ArgumentsForm } from '../form/arguments-form.js';
import { argumentsIn, type Draft, EMPTY_DRAFT } from '../form/draft.js';
import { CopyButton, EndpointChoice } from '../views/parts.js';
import { curlOf, inputOf, mirroredHeaders, requestOf } from './request.js';
import { errorTextOf } from './result.js';
import { RunView } from './run-view.js';
import { Run } from './run.js';

const VERBS = { tool: 'Call', resource: 'Read', template: 'Read', prompt: 'Get' };
const NO_RUN = new Store<Run['value']>({});

/** What was typed for each entry, and its last run. Both last until the page is reloaded. */
const trials = new Map<string, Store<{ draft: Draft; run?: Run }>>();

export function TryIt({
  entry,
  listed,
  catalog,
}: {
  entry: Entry;
  listed: JsonObject;
  catalog: Catalog;
}): ReactNode {
  const trial = trials.get(idOf(entry)) ?? new Store<{ draft: Draft; run?: Run }>({ draft: EMPTY_DRAFT });
  trials.set(idOf(entry), trial);
  const { draft, run } = useStore(trial);
  const end = useSyncExternalStore((run ?? NO_RUN).subscribe, () => run?.value.end);
  const headers = useHeaders();
  const schema = useMemo(() => inputOf(entry, listed), [listed]);
  const [endpoint, setEndpoint] = useState(entry.endpoints[0]!);
  const [filledIn, setFilledIn] = useState<string>();

  const url = urlOf(filledIn ?? endpoint, catalog);
  const args = argumentsIn(draft);
  const isRunning = run !== undefined && !end;
  const start = (): void => {
    if (!args || isRunning) return;
    trial.set({
      draft,
      run: new Run(url, [...headers, ...mirroredHeaders(schema, args)], requestOf(entry, args)),
    });
  };

  return (
    <section aria-labelledby="try-it" className="try">
      <div className="card">
        <ArgumentsForm
          id="input"
          heading={<h2 id="try-it">Try it</h2>}
          schema={schema}
          draft={draft}
          error={end && (end.fault ?? errorTextOf(end.result))}
          onChange={(next) => trial.set({ draft: next, run })}
          onSubmit={start}
        >
          {/* Not `disabled`, which would take the keyboard's focus away. */}
          <button className="primary" aria-disabled={isRunning || !args}>
            {VERBS[entry.kind]}
          </button>
          {args && (
            <CopyButton
              label="Copy as curl"
              text={() => curlOf(url, withToken(headers, tokenFor(url)), requestOf(entry, args))}
            />
          )}
          <EndpointChoice
            paths={entry.endpoints}
            chosen={endpoint}
            onChange={(path) => (setEndpoint(path), setFilledIn(undefined))}
          />
          {hasParameters(endpoint) && (
            <input
              aria-label="The endpoint's path, with its parameters filled in"
              value={filledIn ?? endpoint}
              onChange={({ target }) => setFilledIn(target.value.replace(/^\/*/, '/'))}
            />
          )}
        </ArgumentsForm>
      </div>
      {run ? <RunView run={run} /> : <p className="card quiet no-run">The result will appear here.</p>}
    </section>
  );
}
