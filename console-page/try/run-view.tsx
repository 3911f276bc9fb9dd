import type { ElicitResult } from '@modelcontextprotocol/client';
import { type ReactNode, useEffect, useRef, useState } from 'react';
import { useStore } from '../data/store.js';
import { ArgumentsForm } from '../form/arguments-form.js';
import { argumentsIn, EMPTY_DRAFT } from '../form/draft.js';
import { Badge, duration, Notice } from '../views/parts.js';
import { Result } from './result.js';
import type { OpenQuestion, Run } from './run.js';

export function RunView({ run }: { run: Run }): ReactNode {
  const { progress, task, question, end } = useStore(run);
  const hasFailed = Boolean(end?.fault ?? end?.result?.isError);
  const ending = end?.isCancelled ? 'Cancelled' : hasFailed ? 'Failed' : 'Done';
  const status = end ? ending : question ? 'Waiting for you' : 'Running';
  // In a narrow window it is below the form, where it may be out of sight.
  const box = useRef<HTMLElement>(null);
  useEffect(() => void (!end && box.current?.scrollIntoView({ block: 'nearest' })), [run]);
  return (
    <section ref={box} aria-label="Result" className="card run">
      <div className="row">
        <h2>Result</h2>
        <span role="status">
          <Badge tone={hasFailed ? 'bad' : status === 'Done' ? 'good' : undefined}>{status}</Badge>
        </span>
        {end && <span className="quiet">{duration(end.ms)}</span>}
        {!end && !question && (
          <button className="last" onClick={() => run.cancel()}>
            Cancel
          </button>
        )}
      </div>
      {task && (
        <p className="quiet">
          Task <code>{task.taskId}</code>: {task.status.replace('_', ' ')}. {!end && task.statusMessage}
        </p>
      )}
      {!end && !question && (
        <>
          <progress
            aria-label="Progress"
            value={progress?.total ? progress.progress : undefined}
            max={progress?.total}
          />
          {progress && (
            <p className="quiet">
              {progress.progress}
              {progress.total !== undefined && ` of ${progress.total}`}
              {progress.message && ` · ${progress.message}`}
            </p>
          )}
        </>
      )}
      {question && <Question key={question.id} {...question} />}
      {end?.fault && <Notice tone="bad">{end.fault}</Notice>}
      {end?.result && <Result result={end.result} />}
    </section>
  );
}

function Question({ params: { message, requestedSchema }, answer }: OpenQuestion): ReactNode {
  const [draft, setDraft] = useState(EMPTY_DRAFT);
  // On the question and not on its first button, so that a second press of Enter confirms nothing.
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => box.current?.focus(), []);
  const content = argumentsIn(draft) as ElicitResult['content'];
  const accept = (): void => content && answer({ action: 'accept', content });
  const isForm = Object.keys(requestedSchema.properties).length > 0;
  const buttons = (
    <>
      <button className="primary" type="button" onClick={accept}>
        Accept
      </button>
      <button type="button" onClick={() => answer({ action: 'decline' })}>
        Decline
      </button>
      <button type="button" onClick={() => answer({ action: 'cancel' })}>
        Cancel
      </button>
    </>
  );
  return (
    <div ref={box} tabIndex={-1} role="group" aria-labelledby="question" className="question">
      <p id="question" className="text">
        {message}
      </p>
      {isForm ? (
        <ArgumentsForm
          id="answer"
          schema={requestedSchema}
          draft={draft}
          onChange={setDraft}
          onSubmit={accept}
        >
          {buttons}
        </ArgumentsForm>
      ) : (
        <div className="row">{buttons}</div>
      )}
    </div>
  );
}
