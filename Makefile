# Each target does its own set-up. The servers stay up for the next run, until `scripts/stack down`.
.PHONY: help demo test lint bench

help: ## List the targets
	@sed -n 's/^\([a-z]*\):.*## /make \1\t/p' Makefile

demo: ## Show the main job on Kafka and PostgreSQL
	@scripts/with-stack sh -c 'cargo build --locked && cargo run --locked --example demo'

test: ## Run every test, or those named like ONLY=text
	@scripts/with-stack scripts/test $(ONLY)

lint: ## Run rustfmt, clippy and shellcheck
	@scripts/lint

bench: ## Measure the rate beside PostgreSQL alone; needs Apache Kafka; ARGS=--help lists the options
	@exports=$$(scripts/stack up) && eval "$$exports" && cargo bench --locked --bench throughput -- $(ARGS)
