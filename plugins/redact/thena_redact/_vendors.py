"""How the vendors' keys begin. Each pattern has a fixed length; a reader takes the rest."""

# Nothing but a key begins like this.
_DISTINCT_PREFIXES = (
    r"gh[pousr]_|github_pat_",  # GitHub
    r"gl(?:pat|dt|rt|rtr|cbt|ptt|ft|imt|oas|soat|agent|ffct)-|GR1348941",  # GitLab
    r"sk-(?:ant|proj|svcacct|admin|or-v1|lf)-",  # Anthropic, OpenAI, OpenRouter, Langfuse
    r"xox[abceoprs]-|xoxe\.xox[bp]-|xapp-\d-",  # Slack
    r"[sr]k_(?:live|test)_|whsec_",  # Stripe
    r"GOCSPX-|ya29\.",  # Google OAuth
    r"shp(?:at|ca|pa|ss)_",  # Shopify
    r"sq0(?:atp|csp)-",  # Square
    r"do[opr]_v1_",  # DigitalOcean
    r"dckr_[po]at_",  # Docker
    r"pypi-AgE",  # PyPI
    r"hv[sbr]\.[A-Z]",  # Vault
    r"dp\.(?:pt|st|ct|sa|scim|audit)\.",  # Doppler
    r"pscale_(?:tkn|pw|oauth)_",  # PlanetScale
    r"lsv2_(?:pt|sk)_",  # LangSmith
    r"sntry[su]_",  # Sentry
    r"tskey-",  # Tailscale
    r"x(?:key|smtp)sib-",  # Brevo
    r"sb_secret_",  # Supabase
    r"wandb_v1_",  # Weights & Biases
    r"ops_eyJ",  # 1Password
    r"AGE-SECRET-KEY-",  # age
)

# Names in programs also begin like this, so what follows has to look random.
_COMMON_PREFIXES = (
    r"sk[-_]|gsk_|csk-|xai-|pplx-|nvapi-|hf_|r8_|fw_|tvly-|pcsk_|jina_|tgp_v1_|pa-",  # Models
    r"npm_|rubygems_|CLOJARS_|oy2[a-z]|AKCp|cmVmdGtu",  # Package registries
    r"gl(?:c|sa)_|NR(?:AK|AA|II|IQ)-|dt0[cs]\d\d\.|ph[xsar]_|sq[apu]_",  # Monitoring, analytics
    r"sbp_|nfp_|rnd_|pul-|fo1_|fm[12][ar]?_|HRKU-|vc[pikar]_|napi_|bkua_|CCIP(?:AT|RJ)_",  # Hosts
    r"lin_(?:api|oauth)_|ntn_|secret_|figd_|PMAK-|ATATT|ATCTT|ATBB|BBDC-|sgp_|CFPAT-",  # Tools
    r"SG\.|re_|key-|pat-(?:na|eu)\d-|EAA[A-Za-z]",  # Mail, marketing, Meta
)

_SHAPES = (
    r"A(?:KIA|SIA|BIA|CCA)[A-Z0-9]{16}\b",  # AWS
    r"ABSK[A-Za-z0-9+/]{24}|bedrock-api-key-\w{16}",  # Amazon Bedrock
    r"(?:AIza|1//0|AQ\.Ab8)[\w-]{30}",  # Google
    r"sl\.(?:u\.)?[\w-]{40}",  # Dropbox
    r"EZ[AT]K\w{40}",  # EasyPost
    r"LTAI[A-Za-z0-9]{12}",  # Alibaba
    r"SK[0-9a-f]{32}\b",  # Twilio
    r"dapi[0-9a-f]{32}",  # Databricks
    r"pat[A-Za-z0-9]{14}\.[0-9a-f]{16}",  # Airtable
    r"[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27}",  # Discord
)

# These are known by their middle.
_INFIXES = (
    r"[_-](?:live|test|prod|sk|pat|api|key|secret|token)[_-][A-Za-z0-9]{20}",
    r"\.atlasv1\.\w{16}",  # Terraform
    r"\d:AA[\w-]{30}",  # Telegram
    r"\dQ~[\w.~-]{30}",  # Microsoft Entra
    r"JQQJ\d\d\w{16}",  # Azure services
)

DISTINCT = rf"(?:{'|'.join(_DISTINCT_PREFIXES)})[\w.-]{{10}}"
SHAPED = "|".join(_SHAPES)
COMMON = rf"(?:{'|'.join(_COMMON_PREFIXES)})[\w+/.-]{{16}}"
# The form that most vendors have settled on: a short prefix, and then letters and digits.
UNKNOWN = r"[a-z][a-z0-9]_[A-Za-z0-9]{32}"
INFIX = "|".join(_INFIXES)

# Addresses that are their own password. The secret is the rest of the path.
WEBHOOK = (
    r"hooks\.slack\.com/(?:services|workflows|triggers)/|discord(?:app)?\.com/api/webhooks/"
    r"|\.office\.com/webhook(?:b2)?/|hooks\.zapier\.com/hooks/catch/"
).replace("/", r"\\*/")
