"""What a failed S3 request means: its cause and fix, and what may cure it."""

import os
import shlex
import traceback
from dataclasses import dataclass
from enum import Enum, auto

from botocore import exceptions as aws
from botocore.parsers import ResponseParserError
from botocore.retries.standard import RetryContext, ThrottledRetryableChecker, TransientRetryableChecker

_LIBRARIES = ("boto3", "botocore", "s3transfer", "urllib3")
_NETWORK_ERRORS = (aws.ConnectionError, aws.HTTPClientError, aws.IncompleteReadError, ResponseParserError)
_BOTOCORE_RULES = (TransientRetryableChecker(), ThrottledRetryableChecker())
_PASSING_CODES = {"BadDigest", "ConditionalRequestConflict", "IncompleteBody", "OperationAborted", "TooManyRequests"}
"""The answers of S3 that pass, and that botocore's rules leave out."""
_STALE_KEY_CODES = {
    "ExpiredToken",
    "InvalidAccessKeyId",
    "InvalidToken",
    "InvalidTokenId",
    "SignatureDoesNotMatch",
    "TokenRefreshRequired",
    "400",  # the answer to HEAD has no body, so botocore gives its status as its code
    "403",
}
_SET_THE_REGION = "Set AWS_DEFAULT_REGION to the bucket's region."
_ADVICE_BY_CODE = {
    "AuthorizationHeaderMalformed": _SET_THE_REGION,
    "IllegalLocationConstraintException": _SET_THE_REGION,
    "PermanentRedirect": _SET_THE_REGION,
    "InvalidBucketName": "Create the bucket, or correct its name.",
    "NoSuchBucket": "Create the bucket, or correct its name.",
    "RequestTimeTooSkewed": "Set this machine's clock.",
}
_ADVICE_BY_STATUS = {
    501: "The server lacks a part of S3. Upgrade it, or use another.",
    507: "The server is full. Free some space.",
}
_CHECK_CREDENTIALS = "Check the credentials (environment, ~/.aws or instance profile) and what they may do there."


class Cure(Enum):
    """What may make a failed request succeed."""

    NONE = auto()
    TIME = auto()
    """The server or the network is likely to recover."""
    RENEWAL = auto()
    """The credentials are missing or stale, and the user or a tool may still renew them."""
    OTHER_KEYS = auto()
    """The credentials lack a right. If they were revoked, their successors may be in place already."""


@dataclass(frozen=True)
class Fault:
    """The diagnosis of one failed request."""

    explanation: str
    """The cause and the fix. It quotes no server and no program, whose words can repeat a credential."""
    cure: Cure = Cure.NONE


def error_code(error: aws.ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code") or _status(error))


def _status(error: aws.ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def diagnose(error: Exception) -> Fault | None:
    """Say what an error means, or return None if it is not about S3, as a full local disk is not."""
    if isinstance(error, aws.SSLError) and (fault := _diagnose_certificates(str(error))):
        return fault
    if isinstance(error, aws.ClientError) and _is_passing(error):
        code = error_code(error)
        # botocore also gives this code to a success that it cannot parse, such as a web page.
        return Fault(f"{code}. Try again later{', or check AWS_ENDPOINT_URL' if code == '500' else ''}.", Cure.TIME)
    if _is_about_credentials(error):
        return _diagnose_credentials(error)
    if isinstance(error, aws.ClientError):
        return _diagnose_answer(error)
    from_a_library = type(error).__module__.partition(".")[0] in _LIBRARIES
    # What breaks inside a response's body, or in a transfer of several parts, is not one of botocore's errors.
    if isinstance(error, _NETWORK_ERRORS) or (from_a_library and not isinstance(error, aws.BotoCoreError | ValueError)):
        return Fault("the server does not answer, or breaks off. Check the network and AWS_ENDPOINT_URL.", Cure.TIME)
    if from_a_library or isinstance(error, ValueError):
        return Fault(f"{type(error).__name__}. Check the bucket's name, AWS_ENDPOINT_URL and the AWS profile.")
    return None


def _diagnose_certificates(message: str) -> Fault | None:
    if "CERTIFICATE_VERIFY_FAILED" in message:
        return Fault(
            "the server's TLS certificate is not trusted. Set AWS_CA_BUNDLE to the certificate of the authority "
            "that signed it, and check that it is in date and names the host in AWS_ENDPOINT_URL."
        )
    if any(sign in message for sign in ("[X509", "No such file", "Permission denied", "Is a directory")):
        return Fault("the trusted certificates cannot be read. Set AWS_CA_BUNDLE to a readable PEM file.")
    return None


def _is_passing(error: aws.ClientError) -> bool:
    status = _status(error)
    if status in (408, 429) or (status >= 500 and status not in _ADVICE_BY_STATUS):
        return True
    context = RetryContext(attempt_number=1, parsed_response=error.response)
    return error_code(error) in _PASSING_CODES or any(rule.is_retryable(context) for rule in _BOTOCORE_RULES)


def _diagnose_answer(error: aws.ClientError) -> Fault:
    code, status = error_code(error), _status(error)
    if advice := _ADVICE_BY_CODE.get(code) or _ADVICE_BY_STATUS.get(status):
        return Fault(f"{code}. {advice}")
    if code not in _STALE_KEY_CODES and status not in (401, 403):
        return Fault(f"{code}. Check the address and AWS_ENDPOINT_URL.")
    if _keys_are_in_the_environment():
        return Fault(
            f"{code}. Check the credentials in the environment, whether they have expired, and what they may do there. "
            "A run cannot see new ones there, so keep temporary ones in ~/.aws/credentials."
        )
    if code in _STALE_KEY_CODES:
        return Fault(f"{code}. {_CHECK_CREDENTIALS} Renew them if they have expired.", Cure.RENEWAL)
    return Fault(f"{code}. {_CHECK_CREDENTIALS}", Cure.OTHER_KEYS)


def _keys_are_in_the_environment() -> bool:
    """If they are, they outrank every other source."""
    return bool(os.environ.get("AWS_ACCESS_KEY_ID"))


def _is_about_credentials(error: Exception) -> bool:
    """botocore's providers let errors of any class through, so those are known only by where they were raised."""
    modules = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)}
    known = isinstance(error, aws.NoCredentialsError | aws.ProfileNotFound | aws.ConfigParseError)
    return known or "botocore.credentials" in modules


def _diagnose_credentials(error: Exception) -> Fault:
    if isinstance(error, _NETWORK_ERRORS):
        return Fault("the service that issues the credentials does not answer. Check the network.", Cure.TIME)
    if isinstance(error, aws.MissingDependencyException):
        return Fault("a profile from `aws login` needs one more package. Run `pip install 'botocore[crt]'`.")
    if _keys_are_in_the_environment() and not isinstance(error, aws.BotoCoreError):
        return Fault(
            "AWS_CREDENTIAL_EXPIRATION has passed, or is not a time with a zone. Set new credentials in the "
            "environment, or unset them and use ~/.aws/credentials, which a run reads again when it is renewed."
        )
    return Fault(_explain_credentials(error), Cure.RENEWAL)


def _explain_credentials(error: Exception) -> str:
    profile = shlex.quote(os.environ.get("AWS_DEFAULT_PROFILE") or os.environ.get("AWS_PROFILE") or "default")
    match error:
        case aws.NoCredentialsError():
            return f"no credentials were found. {_CHECK_CREDENTIALS} On a cluster, every node needs its own."
        case aws.PartialCredentialsError():
            return f"the credentials lack {error.kwargs['cred_var']}. Add it."
        case aws.ProfileNotFound():
            return f"there is no AWS profile {shlex.quote(error.kwargs['profile'])}. Add it, or correct AWS_PROFILE."
        case aws.ConfigParseError():
            return f"{error.kwargs['path']} cannot be parsed. Correct it."
        case aws.SSOError() | aws.TokenRetrievalError():
            return f"you are not signed in to AWS SSO. Run `aws sso login --profile {profile}`."
        case aws.LoginInsufficientPermissions():
            return "`aws login` may not renew your session. Ask for the right signin:CreateOAuth2Token."
        case aws.LoginError():
            return f"you are not signed in to AWS. Run `aws login --profile {profile}`."
        case aws.ClientError():
            cause = f"{error.operation_name} was refused with {error_code(error)}"
        case _:
            cause = f"the credentials could not be fetched ({type(error).__name__})"
    return (
        f"{cause}. Check the profile {profile}, with its role, token file or credential_process. "
        "`aws sts get-caller-identity` shows the cause."
    )
