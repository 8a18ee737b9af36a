// Package connections reads how an operator reaches registries and Prometheus servers. That is
// for its owner to say, so it is in the operator's own directory, and no record can change it.
package connections

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/wire"
)

// Dir holds config.yaml, and the files with secrets that it names. All are read when needed. It need not exist.
type Dir string

// Config is one reading of config.yaml.
type Config struct {
	// PlainHTTP has the registries that speak no TLS, each as HOST or HOST:PORT.
	PlainHTTP  []string     `yaml:"plainHTTP"`
	Prometheus []Prometheus `yaml:"prometheus"`
}

// Prometheus is what one server wants with each query.
type Prometheus struct {
	// URL is as records spell it.
	URL          string            `yaml:"url"`
	TokenFile    string            `yaml:"tokenFile"`
	Username     string            `yaml:"username"`
	PasswordFile string            `yaml:"passwordFile"`
	Headers      map[string]string `yaml:"headers"`
}

// Load reads config.yaml.
func (d Dir) Load() (c Config, err error) {
	if d == "" {
		return c, nil
	}
	file, err := yamlfile.Read(filepath.Join(string(d), "config.yaml"))
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	if err != nil {
		return c, err
	}
	root, err := file.Decode(&c)
	if err != nil {
		return c, err
	}
	for i, host := range c.PlainHTTP {
		c.PlainHTTP[i] = strings.ToLower(host)
		if parsed, err := url.Parse("http://" + host); err != nil || host == "" || parsed.Host != host {
			return c, root.At("plainHTTP").Errorf("%q must be HOST or HOST:PORT", host)
		}
	}
	for _, p := range c.Prometheus {
		if err := p.check(); err != nil {
			return c, root.At("prometheus").Errorf("%v", err)
		}
	}
	return c, nil
}

func (p Prometheus) check() error {
	outside := func(file string) bool { return file != "" && !filepath.IsLocal(file) }
	switch {
	case !wire.ValidURL(p.URL):
		return errors.New("url must be an http or https URL without a user name")
	case p.TokenFile != "" && p.Username != "":
		return fmt.Errorf("%s has both tokenFile and username; keep one", p.URL)
	case (p.Username == "") != (p.PasswordFile == ""):
		return fmt.Errorf("%s needs username and passwordFile together", p.URL)
	case outside(p.TokenFile), outside(p.PasswordFile):
		return fmt.Errorf("the files of %s must be beside this one", p.URL)
	}
	return nil
}

// PlainHTTP returns the registries that speak no TLS.
func (d Dir) PlainHTTP() ([]string, error) {
	c, err := d.Load()
	return c.PlainHTTP, err
}

// PrometheusHeader returns the header for a server. Credentials go only to the very URL that they are given for.
func (d Dir) PrometheusHeader(server string) (http.Header, error) {
	c, err := d.Load()
	if err != nil {
		return nil, err
	}
	request := &http.Request{Header: http.Header{}}
	i := slices.IndexFunc(c.Prometheus, func(p Prometheus) bool {
		return strings.TrimRight(p.URL, "/") == strings.TrimRight(server, "/")
	})
	if i < 0 {
		return request.Header, nil
	}
	p := c.Prometheus[i]
	for name, value := range p.Headers {
		request.Header.Set(name, value)
	}
	if p.TokenFile+p.PasswordFile == "" {
		return request.Header, nil
	}
	secret, err := text.ReadValue(filepath.Join(string(d), cmp.Or(p.TokenFile, p.PasswordFile)))
	if p.TokenFile != "" {
		request.Header.Set("Authorization", "Bearer "+secret)
	} else {
		request.SetBasicAuth(p.Username, secret)
	}
	return request.Header, err
}
