package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"mcp-bridge/httpout/oauth"
)

func loginCommand() command {
	return newCommand(&accountOptions{do: login}, &cli.Command{
		Name:      "login",
		Usage:     "sign in to a remote server ahead of time",
		UsageText: "mcp-bridge login [flags] URL",
		Description: "Signs in anew and stores the tokens, which connect then uses. Give both the same URL and flags.\n\n" +
			"Examples:\n" +
			"  mcp-bridge login https://mcp.example.com/mcp\n" +
			"  mcp-bridge login https://mcp.example.com/mcp --grant device --profile work",
	})
}

func logoutCommand() command {
	return newCommand(&accountOptions{do: logout}, &cli.Command{
		Name:      "logout",
		Usage:     "forget the tokens for a remote server",
		UsageText: "mcp-bridge logout [flags] URL",
		Description: "Deletes the sign-in that connect would use with the same flags, and revokes its tokens if their issuer offers that.\n\n" +
			"Example:\n  mcp-bridge logout https://mcp.example.com/mcp",
	})
}

// accountOptions are those of login and logout.
type accountOptions struct {
	envFiles []string
	remote   remoteOptions
	logging  logOptions
	do       func(context.Context, *oauth.Transport, *accountOptions) error
}

func (o *accountOptions) flags() []cli.Flag {
	return slices.Concat(o.remote.flags(), o.logging.flags(), []cli.Flag{envFileFlag(&o.envFiles)})
}

func (o *accountOptions) read(c *invocation) error {
	if err := c.env.readFiles(o.envFiles); err != nil {
		return err
	}
	err := o.remote.read(c, c.args)
	if instead := o.remote.signIn.insteadOfOAuth(c); err == nil && instead != "" {
		return usageError("%s is for OAuth, and %s takes the place of that", c.name, instead).WithHint("leave it out here, or just run connect")
	}
	return err
}

func (o *accountOptions) run(stop, _ context.Context) error {
	log, err := o.logging.open()
	if err != nil {
		return err
	}
	end := o.remote.open(dialOptions{log: log, prompt: o.logging.prompt()})
	defer end.close()
	err = o.do(stop, end.account, o)
	o.remote.dropRecords(log) // also after an error, since a failed logout may have deleted the tokens
	return err
}

// variablesForEntry returns the variables without which connect would not find this sign-in.
// Most clients do not pass the shell's on.
func (o *signInOptions) variablesForEntry() map[string]string {
	env := map[string]string{}
	home, _ := filepath.Abs(filepath.Dir(o.Dir)) // if this fails, so does the login
	userHome, _ := os.UserHomeDir()
	xdg := os.Getenv("XDG_CONFIG_HOME")
	movedByXDG := xdg != "" && filepath.Dir(home) == filepath.Clean(xdg) && filepath.Dir(home) != filepath.Join(userHome, ".config")
	if movedByXDG || os.Getenv("MCP_BRIDGE_HOME") != "" {
		env["MCP_BRIDGE_HOME"] = home
	}
	maps.Copy(env, o.fromShell)
	return env
}

// name returns the server's name for a message. It leaves out the URL's path, which may hold a key.
func (o *accountOptions) name() string {
	if profile := o.remote.signIn.Profile; profile != "" {
		return fmt.Sprintf("%s (profile %q)", o.remote.url.Host, profile)
	}
	return o.remote.url.Host
}

func login(ctx context.Context, account *oauth.Transport, o *accountOptions) error {
	if err := account.Login(ctx); err != nil {
		return err
	}
	text := fmt.Sprintf("Signed in to %s.\n", o.name())
	if variables := o.remote.signIn.variablesForEntry(); len(variables) > 0 {
		env, _ := json.Marshal(variables) // strings always encode
		text += fmt.Sprintf("Your client may not pass on this shell's variables, so add to its entry:\n  \"env\": %s\n", env)
	}
	_, err := fmt.Print(text)
	return err
}

func logout(ctx context.Context, account *oauth.Transport, o *accountOptions) error {
	result, err := account.Logout(ctx)
	switch {
	case err != nil && result == oauth.Forgotten:
		return fmt.Errorf("the tokens for %s are deleted here, but may still work: %w", o.name(), err)
	case err != nil:
		return err
	}
	_, err = fmt.Printf(map[oauth.LogoutResult]string{
		oauth.NotSignedIn: "Not signed in to %s with this URL and these flags.\n",
		oauth.Forgotten:   "Signed out of %s. The tokens are deleted; their issuer offers no way to revoke them.\n",
		oauth.Revoked:     "Signed out of %s. The tokens are deleted and revoked.\n",
	}[result], o.name())
	for _, other := range account.OtherSignIns() {
		where := ""
		if other.OtherURL {
			where = ", at a URL that differs in its query or last slash"
		}
		fmt.Printf("Still signed in with %s%s.\n", cmp.Or(other.Flags, "no flags"), where)
	}
	return err
}
