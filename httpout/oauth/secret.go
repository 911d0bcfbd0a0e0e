package oauth

import (
	"crypto/sha256"
	"fmt"
	"regexp"

	"mcp-bridge/framing"
)

// digest returns a hash by which a sign-in can recognise its client secret without storing it.
func (c *client) digest(secret string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(c.Issuer+"\n"+c.ID+"\n"+secret)))
}

// signedInWith reports whether c's login is known to have used secret, which may be empty.
func (c *client) signedInWith(secret string) bool { return c.SecretDigest == c.digest(secret) }

// isTiedTo reports whether secret has already been sent to c's issuer. Version 1 of the store did not
// record that, so for its clients a matching id is enough.
func (c *client) isTiedTo(secret string) bool { return c.SecretDigest == "" || c.signedInWith(secret) }

// secretNeedsTie reports whether the secret may be meant for another issuer: it comes from the
// environment, and there is no --issuer.
func (cfg *Config) secretNeedsTie() bool { return cfg.SecretFromEnv && cfg.Issuer == "" }

// secretFor returns the secret to send for client c, or "" if it has none.
func (cfg *Config) secretFor(c *client) (string, error) {
	switch {
	case c.Registered:
		return c.Secret, nil
	case c.signedInWith("") && (cfg.ClientSecret == "" || cfg.SecretFromEnv):
		return "", nil
	case cfg.ClientSecret == "" && c.SecretDigest != "":
		return "", framing.Failf("the sign-in was made with a client secret, and none is given").
			WithHint("give the same --client-secret as to login; it is never stored")
	case cfg.secretNeedsTie() && !c.isTiedTo(cfg.ClientSecret):
		return "", untiedSecret(c.Issuer)
	}
	return cfg.ClientSecret, nil
}

// showsSameSecret reports whether requests as client c are known to carry the same credentials as its
// login did.
func (cfg *Config) showsSameSecret(c *client) bool {
	secret, _ := cfg.secretFor(c) // after an error there is none
	return c.Registered || c.signedInWith(secret)
}

// checkClientBelongs decides, before a login, whether the configured client id and secret may be sent to the
// issuer that the server names. If there is a secret, it also looks at the sign-ins to other servers.
func (t *Transport) checkClientBelongs(rec *record, p *plan) error {
	cfg := &t.cfg
	if cfg.ClientID == "" || cfg.Issuer != "" { // discovery has confirmed the issuer
		return nil
	}
	records := []record{*rec}
	if cfg.ClientSecret != "" {
		records = t.store.allRecords()
	}
	otherIssuer := ""
	for _, earlier := range records {
		switch c := &earlier.grantOrEmpty().Client; {
		case c.Registered, c.ID != cfg.ClientID: // an issuer can register a client under any id
		case c.Issuer != p.Issuer:
			otherIssuer = c.Issuer
		case !cfg.secretNeedsTie(), c.isTiedTo(cfg.ClientSecret):
			return nil
		}
	}
	switch {
	case cfg.secretNeedsTie():
		return untiedSecret(p.Issuer)
	case otherIssuer != "":
		return framing.Failf("the client id belongs to %s, but this server names %s", otherIssuer, p.Issuer).
			WithHint("if the client is registered there too, add %s", issuerFlag(p.Issuer))
	}
	return nil
}

func untiedSecret(issuer string) error {
	return framing.Failf("the client secret in the environment may be for another issuer than %s, so it was not sent", issuer).
		WithHint("if the client is registered there, add %s to the command; if not, unset MCP_BRIDGE_CLIENT_ID and MCP_BRIDGE_CLIENT_SECRET for this server", issuerFlag(issuer))
}

// issuerFlag returns the flag for the user to paste. A server chose the name, so
// it is left out if a shell would read anything into it.
func issuerFlag(issuer string) string {
	if plain, _ := regexp.MatchString(`^[\w:/.-]+$`, issuer); !plain { // the pattern is valid
		return "--issuer with that URL"
	}
	return "--issuer " + issuer
}
