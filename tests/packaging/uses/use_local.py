from thena_core import Agent, Sampling, Thena

model = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
guide = Agent("guide", provider=model, sampling=Sampling(temperature=0, max_tokens=12))
assert "Paris" in Thena(guide).run_sync("What is the capital of France?").output
