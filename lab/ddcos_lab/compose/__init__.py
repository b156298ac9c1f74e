"""The lab taken apart for docker-compose.yml, where every agent and controller is a service of its own."""
