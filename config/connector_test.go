package config

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func withUpstream(text string) string {
	return strings.Replace(sample, `address = "10.0.0.9:7400"`, text, 1)
}

func TestAURLSelectsTheConnector(t *testing.T) {
	dir := t.TempDir()
	cfg, err := load(t, dir, withUpstream(`url = "HTTPS://pay.example.com/v1?key=secret"
		[connector]
		ca = "ca.pem"
		request_headers = ["x-merchant", "accept"]`))
	if err != nil {
		t.Fatal(err)
	}
	if u := cfg.Upstream; !u.IsHTTP() || u.String() != "https://pay.example.com/v1" {
		t.Errorf("the upstream is %v", u)
	}
	c := cfg.Connector
	if c.Timeout != 10*time.Second || c.RetryFor != time.Minute || c.CA != dir+"/ca.pem" ||
		!slices.Equal(c.RequestHeaders, append(slices.Clone(requestHeaders), "X-Merchant")) {
		t.Errorf("the connector is %+v", c)
	}
	cfg, err = load(t, dir, withUpstream(`url = "tcp://switch:5000"`))
	if err != nil || cfg.Upstream.IsHTTP() {
		t.Errorf("a URL for a user's own connector gives %v, %v", cfg, err)
	}
}

func TestEachConnectorFaultNamesItsKeyAndCure(t *testing.T) {
	const table = "url = \"https://h\"\n[connector]\n"
	for _, c := range []struct{ text, key, cure string }{
		{`address = "https://h"`, "upstream.address", "upstream.url"},
		{"url = \"https://h\"\naddress = \"10.0.0.9:7400\"", "upstream.url", "keep one"},
		{`url = "pay.example.com"`, "upstream.url", "https://"},
		{`url = "https://h/#secret"`, "upstream.url", "no space or #"},
		{`url = "https://h:99999"`, "upstream.url", "65535"},
		{`url = "https://me:secret@h"`, "upstream.url", "authorization_file"},
		{"url = \"http://h\"\n[connector]\nca = \"ca.pem\"", "upstream.url", "use https"},
		{"address = \"10.0.0.9:7400\"\n[connector]\ntimeout = \"1s\"", "connector", "remove the table"},
		{table + "timeout = 5", "connector.timeout", "unit"},
		{table + `timeout = "0s"`, "connector.timeout", `"10s"`},
		{table + `retry_for = "1s"`, "connector.retry_for", "at least"},
		{table + `certificate = "c.pem"`, "connector.certificate", "set both"},
		{table + `request_headers = ["X-*"]`, "connector.request_headers", "whole names"},
		{table + `response_headers = ["understudy-outcome"]`, "connector.response_headers", "remove it"},
		{table + `retries = 3`, "connector.retries: unknown key", "retry_for"},
	} {
		_, err := load(t, t.TempDir(), withUpstream(c.text))
		if err == nil {
			t.Errorf("with %q: no fault", c.text)
			continue
		}
		if got := err.Error(); !strings.Contains(got, c.key) || !strings.Contains(got, c.cure) || strings.Contains(got, "\n") || strings.Contains(got, "secret") {
			t.Errorf("with %q: got %v, want one fault with %q and %q", c.text, err, c.key, c.cure)
		}
	}
}
