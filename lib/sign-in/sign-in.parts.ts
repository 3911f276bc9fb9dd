import type { ApplicationConfig } from '@nestjs/core';
import { EndpointPath } from '../nest/own-route.js';
import type { ModuleParts } from '../server/module-parts.js';
import { StoreAway, type RecordStore } from '../store/record.store.js';
import { type Log, logFailure } from '../support/log.js';
import { Seal } from '../support/seal.js';
import { CONSENT_PATH, PATHS, withQuery } from './addresses.js';
import { Attempts } from './attempts.js';
import { GrantVerifier } from './grant.verifier.js';
import { Grants } from './grants.js';
import { Pages } from './pages.js';
import { SignInRefusal, unavailable } from './refusal.js';
import { RevokedWork } from './revoked-work.js';
import { SignInRequests } from './sign-in-requests.js';
import type { SignInSettings } from './sign-in.options.js';

/** What the steps of one app's sign-in share. None of it needs `oidc-provider`. */
export class SignInParts {
  readonly store: RecordStore;
  readonly log: Log;
  readonly revokedWork: RevokedWork;
  readonly grants: Grants;
  readonly verifier: GrantVerifier;
  readonly requests: SignInRequests;
  readonly attempts: Attempts;
  readonly pages: Pages;
  readonly consentPath: EndpointPath;

  constructor(
    readonly settings: SignInSettings,
    private readonly module: ModuleParts,
    config: ApplicationConfig,
  ) {
    const { store, endpoints } = module;
    const { options, runtime } = module.serverHost.app;
    const seal = new Seal(options.stateSecret, 'sign-in');
    this.store = store;
    this.log = runtime.log;
    this.revokedWork = new RevokedWork(module);
    this.grants = new Grants(store, this.revokedWork.announce);
    this.verifier = new GrantVerifier(store);
    this.requests = new SignInRequests(store, seal, settings.url);
    this.attempts = new Attempts(store, seal, runtime.log);
    this.pages = new Pages({
      appName: options.name ?? new URL(settings.url).host,
      scopes: settings.scopes,
      showsResource: () => endpoints.protected.length > 1,
    });
    this.consentPath = new EndpointPath(CONSENT_PATH, config);
  }

  /** The page on which the user is asked, whichever way the app has chosen. */
  consentUrl(query: Record<string, string>): string {
    const { url, consentUrl, userId } = this.settings;
    return withQuery(consentUrl ?? (userId ? this.consentPath.full : PATHS.password), url, query);
  }

  /** The URL of each endpoint, and the scopes that a client can get for it. */
  get resources(): { url: string; scopes: string[] }[] {
    const all = this.module.endpoints.protected;
    const described = Object.keys(this.settings.scopes ?? {});
    return all.map(({ server: { resource } }) => {
      const needed = all.flatMap(({ server, scopes }) =>
        server.resource.href === resource.href ? [...scopes()] : [],
      );
      return { url: resource.href, scopes: [...new Set([...described, ...needed])] };
    });
  }

  /** The endpoint that a client names. One that names none gets the first. */
  resourceNamed(name: string | undefined): SignInParts['resources'][number] | undefined {
    if (name === undefined) return this.resources[0];
    const comparable = (url: string): string => new URL(url).href.replace(/\/$/, '');
    return URL.canParse(name)
      ? this.resources.find(({ url }) => comparable(url) === comparable(name))
      : undefined;
  }

  /** What a caller is told about any error. One that nobody expected is logged. */
  refusalFor(error: unknown): SignInRefusal {
    if (error instanceof SignInRefusal) return error;
    if (error instanceof StoreAway) return unavailable();
    const reference = logFailure(this.log, 'A step of the sign-in failed', error);
    return new SignInRefusal(500, 'server_error', `Something went wrong. Reference: ${reference}`);
  }
}
