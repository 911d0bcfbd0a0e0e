#!/usr/bin/env node
// A BROWSER for authorization servers that ask nothing: it only follows redirects.
const response = await fetch(process.argv[2]);
await response.text();
