import { expect, it } from 'vitest';

// The spec also runs under Jest, so it cannot import these. Without a global `vi`, the scan needs Vitest's mocker.
Object.assign(globalThis, { expect, it });
