import { type FormEvent, type ReactNode, useRef, useState } from 'react';
import { type HeaderList, saveHeaders, useHeaders } from '../data/headers.js';
import { Notice } from './parts.js';

export function HeadersButton(): ReactNode {
  const saved = useHeaders();
  const dialog = useRef<HTMLDialogElement>(null);
  const [rows, setRows] = useState<HeaderList>([['', '']]);
  const [fault, setFault] = useState<string>();

  const open = (): void => {
    setRows(saved.length > 0 ? saved : [['Authorization', '']]);
    setFault(undefined);
    dialog.current!.showModal();
  };
  const save = (event: FormEvent): void => {
    event.preventDefault();
    try {
      saveHeaders(
        rows.filter(([, value]) => value.trim()).map(([name, value]) => [name.trim(), value.trim()]),
      );
      dialog.current!.close();
    } catch (error) {
      setFault((error as Error).message);
    }
  };

  return (
    <>
      <button className="last" onClick={open}>
        Headers {saved.length > 0 && <span className="count plain">{saved.length}</span>}
      </button>
      <dialog ref={dialog} aria-labelledby="headers-title">
        <form className="stack" onSubmit={save}>
          <h2 id="headers-title">Headers</h2>
          <p className="quiet">They go with each request to an endpoint, and stay in this browser tab.</p>
          {rows.map(([name, value], index) => (
            <div key={index} className="header-row">
              <input
                aria-label={`Name ${index + 1}`}
                placeholder="Name"
                spellCheck={false}
                value={name}
                onChange={({ target }) => setRows(rows.with(index, [target.value, value]))}
              />
              <input
                aria-label={`Value ${index + 1}`}
                placeholder={/^authorization$/i.test(name) ? 'Bearer …' : 'Value'}
                autoComplete="off"
                spellCheck={false}
                value={value}
                onChange={({ target }) => setRows(rows.with(index, [name, target.value]))}
              />
              <button
                type="button"
                aria-label={`Remove header ${index + 1}`}
                onClick={() => setRows(rows.toSpliced(index, 1))}
              >
                Remove
              </button>
            </div>
          ))}
          {fault && <Notice tone="bad">{fault}</Notice>}
          <div className="row">
            <button type="button" onClick={() => setRows([...rows, ['', '']])}>
              Add a header
            </button>
            <button type="button" className="last" onClick={() => dialog.current!.close()}>
              Cancel
            </button>
            <button className="primary">Save</button>
          </div>
        </form>
      </dialog>
    </>
  );
}
