package guard

import (
	"context"
	"encoding/base64"
	"mime"
	"slices"
	"strings"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/bounded"
)

// This file finds the resources that --mark-untrusted leaves unchanged, because a host runs or hashes them.

const (
	appsExtension = "io.modelcontextprotocol/ui"

	digestLifetime = 24 * time.Hour // after that a host sees a mismatch, and asks for the digest again
	maxDigestBytes = 16 << 20
)

// onlyContent returns the content of a resources/read, if it is alone and has the URI asked for.
func onlyContent(c *call) framing.JSON {
	contents := slices.Collect(c.resp.Get("contents").Items())
	if !c.succeeded() || len(contents) != 1 || contents[0].Get("uri").Text() != c.req.Get("uri").Text() {
		return ""
	}
	return contents[0]
}

// isAppPage reports whether content is the page of a listed tool, and the client runs such pages.
func isAppPage(ctx context.Context, c *call, content framing.JSON) bool {
	uri := c.req.Get("uri").Text()
	if !strings.HasPrefix(uri, "ui://") || !c.capabilities().Get("extensions", appsExtension).IsSet() {
		return false
	}
	kind, parameters, _ := mime.ParseMediaType(content.Get("mimeType").Text())
	if kind != "text/html" || parameters["profile"] != "mcp-app" {
		return false
	}
	tools, _, _ := c.pipeline.listTools(ctx, nil, c.req) // with no list, the page is marked
	return slices.ContainsFunc(tools, func(tool framing.JSON) bool {
		meta := tool.Get("_meta")
		return meta.Get("ui", "resourceUri").Or(meta.Get("ui/resourceUri")).Text() == uri
	})
}

// skillFiles holds the digests that clients were given for the files of skills, under any scheme.
type skillFiles struct {
	digests *bounded.Map[bounded.Key, string]
}

func newSkillFiles() skillFiles {
	return skillFiles{bounded.New[bounded.Key, string](digestLifetime, maxDigestBytes)}
}

func skillFileKey(ctx context.Context, c *call, uri framing.JSON) bounded.Key {
	return bounded.KeyOf(bridge.Identity(ctx), string(c.req.Meta(framing.MetaClient)), uri.Text())
}

// learn reads the answer to skills/list or skills/get.
func (s skillFiles) learn(ctx context.Context, c *call) {
	for _, skill := range append(slices.Collect(c.resp.Get("skills").Items()), c.resp.Get("skill")) {
		for file := range skill.Get("resources").Items() {
			sum := file.Get("digest").Clone().Text()
			s.digests.Put(skillFileKey(ctx, c, file.Get("uri")), sum, len(sum))
		}
	}
}

// has reports whether content has the digest that the client of c was given for it.
func (s skillFiles) has(ctx context.Context, c *call, content framing.JSON) bool {
	want, given := s.digests.Get(skillFileKey(ctx, c, content.Get("uri")))
	if !given {
		return false
	}
	blob, err := base64.StdEncoding.DecodeString(content.Get("blob").Text())
	return err == nil && want == "sha256:"+digest(content.Get("text").Text()+string(blob)) // content has either text or a blob
}
