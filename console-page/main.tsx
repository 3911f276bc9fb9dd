import './no-eval.js';
import { createRoot } from 'react-dom/client';
import { App } from './app.js';
import { finishSignIn } from './data/sign-in.js';

// A cookie has the key by now. In the address it would get into bookmarks and shared links.
if (new URLSearchParams(location.search).has('key'))
  history.replaceState(null, '', location.pathname + location.hash);

await finishSignIn();
createRoot(document.getElementById('root')!).render(<App />);
