import { type ReactNode, useState } from 'react';
import type { Catalog } from '../../lib/console/console.types.js';
import { urlOf } from '../data/endpoint.js';
import { useHeaders } from '../data/headers.js';
import { hostConfigs } from './host-configs.js';
import { Code, CopyButton, Empty, EndpointChoice } from './parts.js';

export function Connect({ catalog }: { catalog: Catalog }): ReactNode {
  const { app, endpoints } = catalog;
  const [chosen, setChosen] = useState<string>();
  const headerNames = useHeaders().map(([name]) => name);
  const endpoint = endpoints.find(({ path }) => path === chosen) ?? endpoints[0];
  if (!endpoint)
    return (
      <div className="page">
        <h1>Connect</h1>
        <Empty title="No endpoint">The option endpoints is empty, so no client can connect over HTTP.</Empty>
      </div>
    );

  const url = urlOf(endpoint.path, catalog);
  const notes = [
    'It speaks Streamable HTTP.',
    endpoint.tags && `It serves what has one of the tags ${endpoint.tags.join(', ')}.`,
    endpoint.searches && 'It lists three tools that find and call the others.',
    app.needsToken && 'It needs an OAuth token, and most hosts sign the user in by themselves.',
  ];
  return (
    <div className="page">
      <h1>Connect</h1>
      <div className="card stack">
        <div className="row">
          <code className="address">{url}</code>
          <span className="row last">
            <EndpointChoice
              paths={endpoints.map(({ path }) => path)}
              chosen={endpoint.path}
              onChange={setChosen}
            />
            <CopyButton label="Copy" name="Copy the URL" text={() => url} />
          </span>
        </div>
        <p className="quiet">{notes.filter(Boolean).join(' ')}</p>
      </div>
      <div className="hosts">
        {hostConfigs(app.name, url, headerNames).map(({ host, place, text }) => (
          <section key={host} className="card stack" aria-label={host}>
            <div className="row">
              <h2>{host}</h2>
              <span className="quiet">{place}</span>
              <span className="last">
                <CopyButton label="Copy" name={`Copy for ${host}`} text={() => text} />
              </span>
            </div>
            <Code text={text} />
          </section>
        ))}
      </div>
    </div>
  );
}
