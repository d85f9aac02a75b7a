import { expect, test } from 'vitest';
import { flawOfBundle } from '../../src/resources/certificates.ts';

// Newer releases of OpenSSL no longer make one.
const VERSION_1 = `-----BEGIN CERTIFICATE-----
MIIBJDCBywIUZRKnhHnvU3n3SrEGcz88d71OtHQwCgYIKoZIzj0EAwIwFDESMBAG
A1UEAwwJYXV0aG9yaXR5MCAXDTI2MTIyNTE3MjI1NFoYDzIxMjYxMjAxMTcyMjU0
WjAUMRIwEAYDVQQDDAlhdXRob3JpdHkwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNC
AAQLEzVS4FYbMViQhvW4I/RlHm+4hfNMBWpjBQF6AF0cdimrRwRIqthh+g7szVK3
TD+LrGgRaWqyvol51NNG319OMAoGCCqGSM49BAMCA0gAMEUCIA9+cmE70/BsAzEN
n+oyQYIjwZWWvUwJwsJtWwseTzdJAiEA2rbTRA6s5t5ZY3Qb5J4hALGiGSo8ryd9
YXfnYPAYNmg=
-----END CERTIFICATE-----
`;

test('a certificate of version 1 may be a CA, though it has no extension to say so', () => {
  expect(flawOfBundle(btoa(VERSION_1), 'hooks.shop.svc', Date.parse('2030-01-01T00:00:00Z'))).toBeUndefined();
});
