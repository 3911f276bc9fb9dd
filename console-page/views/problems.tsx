import type { ReactNode } from 'react';
import type { Problem } from '../../lib/console/console.types.js';
import { Empty } from './parts.js';

export function Problems({ problems }: { problems: readonly Problem[] }): ReactNode {
  return (
    <div className="page">
      <h1>Problems</h1>
      {problems.length === 0 && (
        <Empty title="No problems">The app started without a warning, and no remote server is down.</Empty>
      )}
      <ul className="stack">
        {problems.map(({ what, fix }, index) => (
          <li key={index} className="card problem">
            <p className="title text">{what}</p>
            <p className="text">{fix}</p>
          </li>
        ))}
      </ul>
    </div>
  );
}
