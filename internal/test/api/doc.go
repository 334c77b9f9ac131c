// Package api checks what the libraries show to other programs.
package api
